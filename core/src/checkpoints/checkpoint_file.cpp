#include "checkpoints/checkpoint_file.hpp"

#include <fcntl.h>

#include <cstdio>

#include "drive/file_access.hpp"
#include "drive/folder.hpp"
#include "storage/storage_state.hpp"

namespace sluice::detail {

SoleCheckpointFile::SoleCheckpointFile(Retention retention)
    : NewFile(retention.file(), Links::replace), retention_(std::move(retention)) {}

void SoleCheckpointFile::publish() {
  retention_.verify_share(0, 1);
  retention_.version().stamp(storage().state()->file->fd());
  retention_.keep_what_is_in_the_way();
  NewFile::publish();
  retention_.remove_outdated();
}

void SharedCheckpointFile::create(const std::filesystem::path& hidden, const Retention& retention) {
  const std::filesystem::path& name = retention.file();
  const bool replaces = FileVersion::of(name).has_value();
  const Descriptor file = Descriptor::open(hidden, O_CREAT | O_EXCL | O_RDWR,
                                           replaces ? S_IRUSR | S_IWUSR : DEFFILEMODE);
  if (!file) fail_system(ErrorKind::io, errno, "cannot create {}", name.string());
  if (replaces) copy_access(name, file);
  reserve_room(storage_of_arrays(hidden, Mode::update), retention.version().size);
}

void SharedCheckpointFile::abandon(const std::filesystem::path& hidden) noexcept try {
  unlink(hidden.c_str());
  for (const std::filesystem::path& entry :
       std::filesystem::directory_iterator(hidden.parent_path())) {
    if (entry.string().starts_with(hidden.string())) unlink(entry.c_str());
  }
} catch (const std::exception&) {
  // The next job that takes the folder removes them.
}

SharedCheckpointFile::SharedCheckpointFile(std::filesystem::path hidden, Retention retention,
                                           unsigned rank, unsigned ranks)
    : hidden_(std::move(hidden)),
      retention_(std::move(retention)),
      rank_(rank),
      ranks_(ranks),
      storage_(storage_of_arrays(hidden_, Mode::update)) {
  storage_.state()->is_synced_soon = true;
}

// The ranks meet in pairs, as in a tournament. The first of a pair to arrive makes an empty file
// and is done, and the second goes on to the next round. Creating a file exclusively is atomic on
// the server, so no client's cache can hide an arrival.
bool SharedCheckpointFile::is_last_to_finish() const {
  for (std::uint64_t span = 1; span < ranks_; span *= 2) {
    const std::uint64_t first_of_pair = round_down(rank_, 2 * span);
    if (first_of_pair + span >= ranks_) continue;
    const std::string meeting = fmt::format("{}.{}", hidden_.string(), first_of_pair + span);
    if (Descriptor::open(meeting, O_CREAT | O_EXCL | O_WRONLY, S_IRUSR | S_IWUSR)) return false;
    if (errno != EEXIST) fail_system(ErrorKind::io, errno, "cannot create {}", meeting);
    unlink(meeting.c_str());
  }
  return true;
}

void SharedCheckpointFile::publish() {
  File& file = *storage_.state()->file;
  file.sync_with_attributes();
  retention_.verify_share(rank_, ranks_);
  if (!is_last_to_finish()) return;
  const FolderOf folder(name());
  retention_.version().stamp(file.fd());
  retention_.keep_what_is_in_the_way();
  if (std::rename(hidden_.c_str(), name().c_str()) != 0)
    fail_system(ErrorKind::io, errno, "cannot put {} in place", name().string());
  folder.sync(file.fd());
  retention_.remove_outdated();
}

}  // namespace sluice::detail
