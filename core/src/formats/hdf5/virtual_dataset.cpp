#include "formats/hdf5/virtual_dataset.hpp"

#include "formats/hdf5/other_files.hpp"
#include "formats/hdf5/seal.hpp"
#include "formats/hdf5/spaces.hpp"

// NOLINTBEGIN(misc-no-recursion): no deeper than `deepest_nesting`
namespace sluice::detail::hdf5 {
namespace {

constexpr unsigned deepest_nesting = 4;
/// After a missing numbered source, this many further numbers are tried, to detect a gap.
constexpr hsize_t longest_gap = 100;

/// Opens the source of a mapping and passes it to `use`. Any error message names the source.
void use_source(const Dataset& dataset, const Mapping& mapping,
                const std::function<void(const Dataset&)>& use) try {
  if (dataset.depth == deepest_nesting) {
    fail(ErrorKind::invalid_argument, "virtual datasets are nested more than {} deep",
         deepest_nesting);
  }
  const auto use_in = [&](const FileHandle& hdf5) {
    const auto object = hdf5.find(mapping.dataset);
    if (!object || object->type != H5O_TYPE_DATASET)
      fail_system(ErrorKind::io, ENOENT, "cannot open that dataset");
    Dataset source(hdf5, *object, "the source");
    source.depth = dataset.depth + 1;
    use(source);
  };
  const OpenFile& own = dataset.hdf5.file;
  if (mapping.file == ".") return while_reading(own, "the source", [&] { use_in(dataset.hdf5); });
  const OpenFile file(locate_other_file(own, mapping.file, source_prefix), own.options());
  while_reading(file, "the source", [&] {
    file.require_unlocked();
    const Superblock superblock(file);
    require_no_writer(file, superblock);
    (void)check_trailer(file, superblock);
    use_in(FileHandle(file));
  });
  file.require_unchanged();
} catch (const Error& error) {
  if (error.kind() == ErrorKind::cancelled) throw;
  throw Error(error.kind(),
              fmt::format("{} takes values from {} in {}: {}", dataset.title,
                          in_quotes(mapping.dataset), in_quotes(mapping.file), error.what()),
              error.system_error());
}

bool has_source(const Dataset& dataset, const Mapping& mapping) {
  try {
    use_source(dataset, mapping, [](const Dataset&) {});
    return true;
  } catch (const Error& error) {
    if (error.system_error() != ENOENT) throw;
    return false;
  }
}

/// `%b` stands for the number of a block, and `%%` for a percent sign.
template <class Getter>
std::string source_name(const Getter& get, hid_t creation, std::size_t mapping, hsize_t block) {
  std::string name(static_cast<std::size_t>(ok(get(creation, mapping, nullptr, 0))), '\0');
  ok(get(creation, mapping, name.data(), name.size() + 1));
  for (std::size_t at = 0; (at = name.find('%', at)) != std::string::npos;) {
    const std::string meant = name[at + 1] == 'b' ? std::to_string(block) : "%";
    name.replace(at, 2, meant);
    at += meant.size();
  }
  return name;
}

/// A regular hyperslab that is unlimited along one axis.
class UnlimitedSelection {
 public:
  static std::optional<UnlimitedSelection> in(hid_t space) {
    if (H5Sget_select_type(space) != H5S_SEL_HYPERSLABS || ok(H5Sis_regular_hyperslab(space)) == 0)
      return std::nullopt;
    UnlimitedSelection slab;
    slab.rank_ = extents_in(space).size();
    ok(H5Sget_regular_hyperslab(space, slab.start_.data(), slab.stride_.data(), slab.count_.data(),
                                slab.block_.data()));
    for (; slab.axis_ < slab.rank_; ++slab.axis_) {
      if (slab.count_[slab.axis_] == H5S_UNLIMITED || slab.is_one_block()) return slab;
    }
    return std::nullopt;
  }

  /// The number of indices that it selects along its unlimited axis, in a dataset with these
  /// extents.
  [[nodiscard]] hsize_t length_in(const Index& extents) const {
    const hsize_t extent = last_of(extents, rank_).at(axis_);
    const hsize_t reach = extent - std::min(extent, start_[axis_]);
    if (is_one_block() || stride_[axis_] == 0) return reach;
    return reach / stride_[axis_] * block_[axis_] + std::min(reach % stride_[axis_], block_[axis_]);
  }

  [[nodiscard]] Id first(hsize_t length) const {
    Id space = empty_space();
    const hsize_t whole = is_one_block() ? 0 : length / block_[axis_];
    add(space, 0, whole, block_[axis_]);
    add(space, whole, 1, length - whole * block_[axis_]);
    return space;
  }

  [[nodiscard]] Id block(hsize_t number) const {
    Id space = empty_space();
    add(space, number, 1, block_[axis_]);
    return space;
  }

 private:
  using Numbers = std::array<hsize_t, H5S_MAX_RANK>;

  [[nodiscard]] bool is_one_block() const { return block_[axis_] == H5S_UNLIMITED; }

  [[nodiscard]] Id empty_space() const {
    Id space = space_with(all_ones, rank_);
    ok(H5Sselect_none(space));
    return space;
  }

  void add(hid_t space, hsize_t first_block, hsize_t count, hsize_t length) const {
    if (count == 0 || length == 0) return;
    UnlimitedSelection part = *this;
    part.start_[axis_] += first_block * stride_[axis_];
    part.count_[axis_] = count;
    part.block_[axis_] = length;
    ok(H5Sselect_hyperslab(space, H5S_SELECT_OR, part.start_.data(), part.stride_.data(),
                           part.count_.data(), part.block_.data()));
  }

  Numbers start_{};
  Numbers stride_{};
  Numbers count_{};
  Numbers block_{};
  std::size_t rank_ = 0;
  std::size_t axis_ = 0;
};

Index extents_of(const Dataset& source) {
  return source.layout == H5D_VIRTUAL ? Mappings(source).extents : source.box.extents;
}

/// A mapping's source selection, in a dataspace with the source's current extents.
Id selection_in(const Dataset& source, const Mapping& mapping) {
  Id whole = space_with(extents_of(source), source.rank);
  const bool is_whole = H5Sget_select_type(mapping.source_selection) == H5S_SEL_ALL;
  Id selection(H5Scopy(is_whole ? whole : mapping.source_selection));
  if (extents_in(selection).size() != source.rank || ok(H5Sextent_copy(selection, whole)) != 0 ||
      ok(H5Sselect_valid(selection)) == 0 ||
      selected_count(selection) != selected_count(mapping.virtual_selection))
    fail(ErrorKind::wrong_bytes, "the source has another shape than the mapping needs");
  return selection;
}

/// Moves the values of one mapping into a box of the virtual dataset.
struct MappedRead {
  void read(const IndexBox& part) const {
    constexpr std::uint64_t always_affordable = 1 << 20;
    const Id asked = space_with(extents, dataset.rank);
    select_box(asked, part, dataset.rank);
    const Id from(H5Sselect_project_intersection(virtual_selection, source_selection, asked));
    const std::uint64_t count = selected_count(from);
    if (count == 0) return;
    const IndexBox hull = selected_bounds(from);
    // The bounding box of a selection with long strides may be far larger than the selection.
    if (hull.count() > 4 * count + always_affordable) return read_halves(part);
    std::vector<std::byte> values(hull.count() * dataset.element_bytes);
    source.read_as(dataset.type, hull, values.data());
    if (count < hull.count()) values = gathered(values, from, hull);
    const Id memory = space_with(wanted.extents, dataset.rank);
    select_box(memory, part.relative_to(wanted.start), dataset.rank);
    const auto supply = [](const void** bytes, std::size_t* size, void* all) -> herr_t {
      *bytes = static_cast<std::vector<std::byte>*>(all)->data();
      *size = static_cast<std::vector<std::byte>*>(all)->size();
      return 0;
    };
    const Id to(H5Sselect_project_intersection(asked, memory, virtual_selection));
    ok(H5Dscatter(supply, &values, dataset.type, to, packed));
  }

  void read_halves(IndexBox part) const {
    const auto axis =
        std::ranges::find_if(part.extents, [](auto one) { return one > 1; }) - part.extents.begin();
    const std::uint64_t end = part.end(static_cast<unsigned>(axis));
    part.extents.at(axis) /= 2;
    read(part);
    part.start.at(axis) += part.extents.at(axis);
    part.extents.at(axis) = end - part.start.at(axis);
    read(part);
  }

  [[nodiscard]] std::vector<std::byte> gathered(const std::vector<std::byte>& values,
                                                hid_t selection, const IndexBox& hull) const {
    const Id asked = space_with(extents_of(source), source.rank);
    select_box(asked, hull, source.rank);
    const Id in_hull(
        H5Sselect_project_intersection(asked, space_with(hull.extents, source.rank), selection));
    std::vector<std::byte> picked(selected_count(selection) * dataset.element_bytes);
    ok(H5Dgather(in_hull, values.data(), dataset.type, picked.size(), picked.data(), nullptr,
                 nullptr));
    return picked;
  }

  const Dataset& dataset;
  const Index& extents;
  hid_t virtual_selection;
  const Dataset& source;
  hid_t source_selection;
  const IndexBox& wanted;
  std::byte* packed;
};

}  // namespace

Mappings::Mappings(const Dataset& dataset) : extents(dataset.box.extents) {
  const auto add_growing = [&](Mapping mapping) {
    if (selected_count(mapping.virtual_selection) == 0) return;
    const IndexBox bounds = selected_bounds(mapping.virtual_selection);
    for (unsigned axis = 0; axis < max_rank; ++axis)
      extents[axis] = std::max(extents[axis], bounds.end(axis));
    all.push_back(std::move(mapping));
  };
  const hid_t creation = dataset.creation;
  std::size_t count = 0;
  ok(H5Pget_virtual_count(creation, &count));
  for (std::size_t index = 0; index < count; ++index) {
    const auto mapping_with = [&](Id target, Id source, hsize_t block = 0) {
      return Mapping{source_name(H5Pget_virtual_filename, creation, index, block),
                     source_name(H5Pget_virtual_dsetname, creation, index, block),
                     std::move(target), std::move(source)};
    };
    const auto stored_source = [&] { return Id(H5Pget_virtual_srcspace(creation, index)); };
    Id target(H5Pget_virtual_vspace(creation, index));
    const auto growing = UnlimitedSelection::in(target);
    if (!growing) {
      if (selected_count(target) > 0)
        all.push_back(mapping_with(std::move(target), stored_source()));
    } else if (const auto growing_source = UnlimitedSelection::in(stored_source())) {
      hsize_t length = 0;
      use_source(
          dataset, mapping_with(std::move(target), stored_source()),
          [&](const Dataset& source) { length = growing_source->length_in(extents_of(source)); });
      add_growing(mapping_with(growing->first(length), growing_source->first(length)));
    } else {
      // Each block has its own source, and the first missing source ends the sequence. Reading that
      // block is an error if it is the very first, or if other sources extend beyond it.
      const auto numbered = [&](hsize_t block) {
        return mapping_with(growing->block(block), stored_source(), block);
      };
      for (hsize_t block = 0;; ++block) {
        require_at_most("the number of a virtual dataset's sources", all.size(), max_arrays);
        Mapping next = numbered(block);
        if (!has_source(dataset, next)) {
          bool is_gap = block == 0;
          for (hsize_t later = block + 1; !is_gap && later <= block + longest_gap; ++later)
            is_gap = has_source(dataset, numbered(later));
          is_gap ? add_growing(std::move(next)) : all.push_back(std::move(next));
          break;
        }
        add_growing(std::move(next));
      }
    }
  }
}

void read_virtual(const Dataset& dataset, const IndexBox& wanted, std::byte* packed) {
  const Mappings mappings(dataset);
  for (const Mapping& mapping : mappings.all) {
    const hid_t target = mapping.virtual_selection;
    const IndexBox part = wanted.within(selected_bounds(target));
    if (part.count() == 0 || !selects_any_of(target, part, dataset.rank)) continue;
    use_source(dataset, mapping, [&](const Dataset& source) {
      const Id selection = selection_in(source, mapping);
      MappedRead{dataset, mappings.extents, target, source, selection, wanted, packed}.read(part);
    });
  }
}

void verify_virtual(const Dataset& dataset, const Progress& progress) {
  const Mappings mappings(dataset);
  std::set<std::pair<std::string, std::string>> verified;
  for (const Mapping& mapping : mappings.all) {
    if (!selected_bounds(mapping.virtual_selection).intersects({{}, mappings.extents})) continue;
    use_source(dataset, mapping, [&](const Dataset& source) {
      (void)selection_in(source, mapping);
      if (verified.emplace(mapping.file, mapping.dataset).second) source.verify(progress);
    });
  }
}

}  // namespace sluice::detail::hdf5
// NOLINTEND(misc-no-recursion)
