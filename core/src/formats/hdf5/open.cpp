#include "formats/hdf5/open.hpp"

#include <unordered_set>

#include "formats/formats.hpp"

namespace sluice::detail::hdf5 {
namespace {

/// Searches libhdf5's open handles, which finds a writer even if the program has turned file
/// locking off.
bool is_written_in_this_process(const OpenFile& file) {
  // An open dataset keeps its file open, even after the program has closed the file.
  constexpr unsigned kinds = H5F_OBJ_FILE | H5F_OBJ_DATASET | H5F_OBJ_GROUP;
  std::vector<hid_t> objects(static_cast<std::size_t>(ok(H5Fget_obj_count(H5F_OBJ_ALL, kinds))));
  if (!objects.empty()) ok(H5Fget_obj_ids(H5F_OBJ_ALL, kinds, objects.size(), objects.data()));
  return std::ranges::any_of(objects, [&](hid_t object) {
    const Id id(H5Iget_file_id(object));
    unsigned intent = 0;
    void* fd = nullptr;
    return H5Fget_intent(id, &intent) >= 0 && (intent & H5F_ACC_RDWR) != 0 &&
           H5Pget_driver(Id(H5Fget_access_plist(id))) == H5FD_SEC2 &&
           H5Fget_vfd_handle(id, H5P_DEFAULT, &fd) >= 0 &&
           file.is_same_file(*static_cast<int*>(fd));
  });
}

std::uint64_t address_of([[maybe_unused]] hid_t group, const H5L_info_t& hard_link) {
#if H5_VERSION_GE(1, 12, 0)
  haddr_t address = HADDR_UNDEF;
  H5VLnative_token_to_addr(group, hard_link.u.token, &address);
  return address;
#else
  return hard_link.u.address;
#endif
}

UnresolvedLink value_of_link(hid_t group, const std::string& name, H5L_type_t kind,
                             std::size_t bytes) {
  std::string value(std::min(bytes, 64 * kib), '\0');
  if (kind != H5L_TYPE_SOFT && kind != H5L_TYPE_EXTERNAL)
    return {"", "a link of an unknown kind", ""};
  ok(H5Lget_val(group, name.c_str(), value.data(), value.size(), H5P_DEFAULT));
  const char* file = "";
  const char* target = value.c_str();
  if (kind == H5L_TYPE_EXTERNAL)
    ok(H5Lunpack_elink_val(value.data(), value.size(), nullptr, &file, &target));
  return {"", file, target};
}

Id open_root(const OpenFile& file, const Superblock& superblock, Driver& driver) {
  if (superblock.root) check_header(file, superblock, *superblock.root);
  return driver.open();
}

}  // namespace

void require_no_writer(const OpenFile& file, const Superblock& superblock) {
  file.require_unlocked();
  if (is_written_in_this_process(file)) file.fail_as_being_written();
  if (!superblock.is_marked_open) return;
  fail(ErrorKind::io,
       "cannot read {}: a program has it open for writing, or was killed while it had; "
       "after a kill, 'h5clear -s' removes the mark",
       file.name());
}

Error error_for(const Failure& failure, const OpenFile& file, const std::string& subject) {
  file.require_unchanged();
  const bool is_cut = failure.cause.find("truncated file") != std::string::npos;
  return {ErrorKind::wrong_bytes,
          fmt::format("{} is {}: {}", subject,
                      is_cut ? "cut off" : "damaged, or needs a newer libhdf5", failure.cause)};
}

FileHandle::FileHandle(const OpenFile& opened)
    : file(opened), id_(open_root(file, superblock, driver)) {
  const auto refuse = [](const char*, const char*, const char*, const char*, unsigned*, hid_t,
                         void*) -> herr_t { return -1; };
  ok(H5Pset_elink_cb(in_this_file_, refuse, nullptr));
}

Object examine(hid_t group, const std::string& name, hid_t access) {
#if H5_VERSION_GE(1, 12, 0)
  H5O_info2_t info{};
  haddr_t address = 0;
  ok(H5Oget_info_by_name3(group, name.c_str(), &info, H5O_INFO_BASIC, access));
  ok(H5VLnative_token_to_addr(group, info.token, &address));
  return {address, info.type};
#else
  H5O_info_t info{};
  ok(H5Oget_info_by_name2(group, name.c_str(), &info, H5O_INFO_BASIC, access));
  return {info.addr, info.type};
#endif
}

Object FileHandle::checked(hid_t group, const std::string& name) const {
  Object object = examine(group, name, in_this_file_);
  object.mappings = check_header(file, superblock, object.address);
  return object;
}

std::optional<Object> FileHandle::follow(hid_t group, const std::string& name) const {
  try {
    return checked(group, name);
  } catch (const Failure&) {
    return std::nullopt;
  }
}

std::optional<Object> FileHandle::find(const std::string& name) const { return follow(id_, name); }

std::optional<Object> FileHandle::find_strictly(const std::string& name) const {
  if (ok(H5Lexists(id_, name.c_str(), in_this_file_)) == 0) return std::nullopt;
  return checked(id_, name);
}

Id FileHandle::open(const Object& object) const {
  if (!object.mappings.empty()) heap.require_intact_mappings(object.mappings);
#if H5_VERSION_GE(1, 12, 0)
  H5O_token_t token{};
  ok(H5VLnative_addr_to_token(id_, object.address, &token));
  return Id(H5Oopen_by_token(id_, token));
#else
  return Id(H5Oopen_by_addr(id_, object.address));
#endif
}

std::vector<FileHandle::Link> FileHandle::links_in(const Object& group) const {
  const Id id = open(group);
  std::vector<Link> links;
  const auto note = [](hid_t in, const char* name, const H5L_info_t* link, void* all) noexcept {
    const std::uint64_t address = link->type == H5L_TYPE_HARD ? address_of(in, *link) : 0;
    static_cast<std::vector<Link>*>(all)->push_back(
        {name, link->type, address, link->type == H5L_TYPE_HARD ? 0 : link->u.val_size});
    return static_cast<std::vector<Link>*>(all)->size() > 2 * max_arrays ? 1 : 0;
  };
  ok(H5Literate(id, H5_INDEX_NAME, H5_ITER_NATIVE, nullptr, note, &links));
  for (Link& link : links) {
    if (link.kind == H5L_TYPE_HARD) {
      std::string mappings = check_header(file, superblock, link.address);
      link.target.emplace(examine(id, link.name, in_this_file_)).mappings = std::move(mappings);
    }
    // A soft link may dangle.
    if (link.kind == H5L_TYPE_SOFT) link.target = follow(id, link.name);
    if (!link.target) link.open = value_of_link(id, link.name, link.kind, link.value_bytes);
  }
  return links;
}

// libhdf5's own walk is recursive, and overflows the stack in a deep hierarchy.
FileHandle::Links FileHandle::walk() const {
  struct Level {
    std::vector<Link> links;
    std::size_t path_bytes;
    std::size_t next = 0;
  };
  const Object top = examine(id_, "/", in_this_file_);
  std::unordered_set<std::uint64_t> entered{top.address};
  std::vector<Level> levels{{links_in(top), 0}};
  Links found;
  std::string path;
  for (std::size_t count = 0, name_bytes = 0; !levels.empty();) {
    Level& level = levels.back();
    if (level.next == level.links.size()) {
      levels.pop_back();
      continue;
    }
    const Link link = std::move(level.links[level.next++]);
    require_at_most("the number of links in an HDF5 file", ++count, 2 * max_arrays);
    path.resize(level.path_bytes);
    path += link.name;
    if (!link.target || link.target->type == H5O_TYPE_DATASET) {
      require_at_most("the length of all names in an HDF5 file", name_bytes += path.size(),
                      4 * max_header_bytes);
      link.target ? (void)found.to_datasets.emplace_back(path, *link.target)
                  : found.open.push_back({path, link.open.file, link.open.target});
    } else if (link.kind == H5L_TYPE_HARD && link.target->type == H5O_TYPE_GROUP &&
               entered.insert(link.target->address).second) {
      path += '/';
      levels.push_back({links_in(*link.target), path.size()});
    }
  }
  return found;
}

}  // namespace sluice::detail::hdf5
