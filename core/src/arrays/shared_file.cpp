#include "arrays/shared_file.hpp"

#include <fcntl.h>

#include <cstdio>

#include "drive/file_access.hpp"
#include "drive/folder.hpp"
#include "drive/partial_files.hpp"
#include "storage/storage_state.hpp"

namespace sluice::detail {

Descriptor SharedFile::create(const std::filesystem::path& hidden,
                              const std::filesystem::path& name, std::uint64_t size) {
  clear_partial_files(hidden.parent_path());
  std::error_code unseen;
  const mode_t permissions =
      std::filesystem::exists(name, unseen) ? S_IRUSR | S_IWUSR : DEFFILEMODE;
  Descriptor file = Descriptor::open(hidden, O_CREAT | O_EXCL | O_RDWR, permissions);
  if (!file) fail_system(ErrorKind::io, errno, "cannot create {}", name.string());
  try {
    set_in_use(file, true);
    copy_access(name, file);
    reserve_room(storage_of_arrays(hidden, Mode::update), size);
  } catch (...) {
    unlink(hidden.c_str());
    throw;
  }
  return file;
}

SharedFile::SharedFile(std::filesystem::path hidden, std::filesystem::path name, Extent marks,
                       unsigned rank)
    : hidden_(std::move(hidden)),
      name_(std::move(name)),
      marks_(marks),
      rank_(rank),
      storage_(storage_of_arrays(hidden_, Mode::update)) {
  storage_.state()->is_synced_soon = true;
}

bool SharedFile::finish_own_part() const {
  File& file = *storage_.state()->file;
  file.sync_with_attributes();
  write_bytes(*storage_.state(), marks_.offset + rank_, "\x01");
  storage_.sync();
  // A network file system may have cached the other ranks' bytes.
  posix_fadvise(file.fd(), static_cast<off_t>(marks_.offset),
                static_cast<off_t>(round_up(marks_.size, page_size())), POSIX_FADV_DONTNEED);
  std::vector<std::byte> marks(marks_.size);
  file.move({Direction::read, marks.data(), marks.size(), marks_.offset});
  return std::ranges::count(marks, std::byte{0}) == 0;
}

void SharedFile::put_in_place() const {
  const FolderOf folder(name_);
  const File& file = *storage_.state()->file;
  if (std::rename(hidden_.c_str(), name_.c_str()) != 0) {
    const int code = errno;
    std::error_code missing;
    if (code != ENOENT || !std::filesystem::exists(name_, missing) ||
        !file.is_same_as(File(name_, Mode::read)))
      fail_system(ErrorKind::io, code, "cannot put {} in place", name_.string());
  }
  folder.sync(file.reopen(false));
}

void SharedFile::abandon() const { unlink(hidden_.c_str()); }

}  // namespace sluice::detail
