#include "writers/shared_file.hpp"

#include <fcntl.h>

#include <cstdio>
#include <random>

#include "drive/file_access.hpp"
#include "drive/folder.hpp"
#include "storage/storage_state.hpp"

namespace sluice::detail {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view data_infix = ".data-";

/// Creates `file`. If it will replace `name`, it stays private until it has received that file's
/// permissions.
Descriptor create_like(const fs::path& name, const fs::path& file, int flags) {
  const bool replaces = FileVersion::of(name).has_value();
  Descriptor created =
      Descriptor::open(file, O_CREAT | O_RDWR | flags, replaces ? S_IRUSR | S_IWUSR : DEFFILEMODE);
  if (!created) fail_system(ErrorKind::io, errno, "cannot create {}", name.string());
  return created;
}

bool has_one_name(const fs::path& file) {
  struct statx status {};
  return statx(AT_FDCWD, file.c_str(), AT_SYMLINK_NOFOLLOW | AT_STATX_FORCE_SYNC, STATX_NLINK,
               &status) == 0 &&
         status.stx_nlink == 1;
}

}  // namespace

void SingleWriterFile::publish() {
  publication->prepare();
  publication->before_naming(storage().state()->file->fd());
  NewFile::publish();
  publication->has_named_file = true;
  publication->after_naming();
}

std::string SharedFile::fresh_token() {
  std::random_device random;
  return fmt::format("{:08x}{:08x}", random(), random());
}

std::string SharedFile::prefix_for(const fs::path& name) {
  const std::string own = name.filename();
  return fmt::format(".sluice-shared-{:016x}-", checksum(own.data(), own.size()));
}

std::string SharedFile::data_folder_of(const fs::path& file, std::string_view token) {
  return fmt::format("{}{}{}", file.stem().string(), data_infix, token);
}

std::size_t SharedFile::create(const fs::path& hidden, const fs::path& name) {
  constexpr std::size_t largest_preferred = 16 * mib;
  const Descriptor file = create_like(name, hidden, O_EXCL);
  if (FileVersion::of(name)) copy_access(name, file);
  struct stat status {};
  if (fstat(file.get(), &status) != 0)
    fail_system(ErrorKind::io, errno, "cannot create {}", name.string());
  return round_up(std::clamp<std::size_t>(status.st_blksize, 1, largest_preferred), page_size());
}

// The hidden file is removed last, so that after a kill it still identifies the leftovers.
void SharedFile::remove(const fs::path& hidden) noexcept try {
  const std::string name = hidden.filename();
  const std::string data_suffix =
      std::string(data_infix) + name.substr(name.size() - std::min(name.size(), token_letters));
  const bool owns_data = has_one_name(hidden);
  for (const fs::path& entry : fs::directory_iterator(hidden.parent_path())) {
    const std::string other = entry.filename();
    if (other.starts_with(name + ".") || (owns_data && other.ends_with(data_suffix)))
      fs::remove_all(entry);
  }
  unlink(hidden.c_str());
} catch (const std::exception&) {
  // Ignored, because the next job removes the leftovers.
}

void SharedFile::remove_all(const fs::path& folder, std::string_view prefix) {
  std::error_code ignored;
  std::vector<fs::path> found;
  for (const fs::path& entry : fs::directory_iterator(folder, ignored)) {
    if (entry.filename().native().starts_with(prefix)) found.push_back(entry);
  }
  // Sorting puts each hidden file before its marker files, which are removed along with it.
  std::ranges::sort(found);
  for (const fs::path& entry : found) {
    if (fs::exists(fs::symlink_status(entry, ignored))) remove(entry);
  }
}

fs::path SharedFile::own_file() const {
  return part_.data_file.empty() ? part_.hidden : part_.hidden.parent_path() / part_.data_file;
}

Storage SharedFile::open(std::uint64_t size) try {
  // Whichever rank of a machine arrives first creates the machine's data file.
  if (!part_.data_file.empty()) {
    const Descriptor created = create_like(part_.name, own_file(), 0);
    if (size > 0 && FileVersion::of(part_.name)) copy_access(part_.name, created);
  }
  storage_ = storage_of_arrays(own_file(), Mode::update);
  storage_->state()->is_synced_soon = true;
  if (size > 0) preallocate(*storage_, size);
  return *storage_;
} catch (const Error& error) {
  if (error.system_error() != ENOENT) throw;
  throw Error(
      error.kind(),
      fmt::format("{}; rank 0 has made that, and all ranks must see the same folder", error.what()),
      ENOENT);
}

// The ranks are paired as in a knockout tournament. The first of a pair to arrive creates an empty
// marker file and is done, and the second advances to the next round. Exclusive creation is atomic
// on the server, so no client's cache can hide an arrival.
bool SharedFile::is_last_to_finish() const {
  for (std::uint64_t span = 1; span < part_.ranks; span *= 2) {
    const std::uint64_t first_of_pair = round_down(part_.rank, 2 * span);
    if (first_of_pair + span >= part_.ranks) continue;
    const std::string marker = fmt::format("{}.{}", part_.hidden.string(), first_of_pair + span);
    if (Descriptor::open(marker, O_CREAT | O_EXCL | O_WRONLY, S_IRUSR | S_IWUSR)) return false;
    if (errno != EEXIST) fail_system(ErrorKind::io, errno, "cannot create {}", marker);
    unlink(marker.c_str());
  }
  return true;
}

void SharedFile::publish() {
  const bool has_data_file = !part_.data_file.empty();
  File& own = *storage_->state()->file;
  own.sync_with_attributes();
  if (has_data_file) FolderOf(own_file()).sync(own.fd());
  if (part_.main_frame) {
    const Storage main = storage_of_arrays(part_.hidden, Mode::update);
    preallocate(main, part_.main_frame->size);
    write_metadata(main, *part_.main_frame, {});
    main.state()->file->sync_with_attributes();
  }
  publication_->prepare();
  if (!is_last_to_finish()) return;
  const FolderOf folder(name());
  const Descriptor main = Descriptor::open(part_.hidden, O_RDONLY);
  if (!main) fail_system(ErrorKind::io, errno, "cannot put {} in place", name().string());
  // The folder of the data files must be durable before any final name refers to it.
  if (has_data_file) folder.sync(main.get());
  publication_->before_naming(main.get());
  if (std::rename(part_.hidden.c_str(), name().c_str()) != 0)
    fail_system(ErrorKind::io, errno, "cannot put {} in place", name().string());
  publication_->has_named_file = true;
  folder.sync(main.get());
  publication_->after_naming();
}

}  // namespace sluice::detail
