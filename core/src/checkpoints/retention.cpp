#include "checkpoints/retention.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "arrays/array_relay.hpp"
#include "base/fail.hpp"

namespace sluice::detail {
namespace {

namespace fs = std::filesystem;

/// Unlike `fs::equivalent`, it follows no symbolic link, which would keep no data.
bool are_hard_links(const fs::path& one, const fs::path& other) {
  struct stat first {};
  struct stat second {};
  return lstat(one.c_str(), &first) == 0 && lstat(other.c_str(), &second) == 0 &&
         first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

}  // namespace

void set_aside(const fs::path& file, OldName old_name, std::string_view why) {
  fs::path aside;
  for (unsigned number = 1; aside.empty() || fs::exists(fs::symlink_status(aside)); ++number) {
    if (old_name == OldName::kept && are_hard_links(file, aside)) return;
    aside = fs::path(file).replace_extension(fmt::format("set-aside-{}.h5", number));
  }
  if ((old_name == OldName::kept && link(file.c_str(), aside.c_str()) == 0) ||
      std::rename(file.c_str(), aside.c_str()) == 0)
    return report_unseen(fmt::format("{} is kept as {}: {}", file.string(), aside.string(), why));
  if (errno != ENOENT) fail_system(ErrorKind::io, errno, "cannot set {} aside", file.string());
}

Retention::Retention(fs::path file, FileVersion version, std::vector<Outgoing> outgoing)
    : file_(std::move(file)), version_(version), outgoing_(std::move(outgoing)) {}

Retention::Retention(fs::path file, WordReader& words)
    : file_(std::move(file)), version_{words.next(), words.next()} {
  for (std::uint64_t count = words.next(); count > 0; --count)
    outgoing_.push_back({words.text(), {words.next(), words.next()}, words.next() != 0});
}

void Retention::append_to(Words& words) const {
  words.insert(words.end(), {version_.size, version_.nanoseconds, outgoing_.size()});
  for (const auto& [name, version, is_verified] : outgoing_) {
    append_text(words, name);
    words.insert(words.end(), {version.size, version.nanoseconds, is_verified ? 1U : 0U});
  }
}

void Retention::open_unverified() {
  for (const Outgoing& one : outgoing_) {
    try {
      if (!one.is_verified) unverified_.emplace_back(path_of(one), ArrayFile(path_of(one)));
    } catch (const Error& error) {
      unverified_.emplace_back(path_of(one), error);
    }
  }
}

void Retention::verify_share(unsigned rank, unsigned ranks) {
  for (const auto& [name, opened] : std::exchange(unverified_, {})) {
    try {
      if (const auto* error = std::get_if<Error>(&opened)) throw own_copy_of(*error);
      std::uint64_t part = 0;
      for (const StoredArray& array : std::get<ArrayFile>(opened).arrays())
        verify_parts(array, [&] { return part++ % ranks == rank; });
    } catch (const Error& error) {
      // The error may pass and this save may fail, so the old name stays until the new checkpoint
      // is durable. The second name then keeps the data.
      set_aside(name, OldName::kept, error.what());
    }
  }
}

void Retention::keep_what_is_in_the_way() const {
  const auto replaced = std::ranges::find(outgoing_, file_.filename().string(), &Outgoing::name);
  if (replaced != outgoing_.end() && replaced->version.is_still_that_of(file_)) return;
  if (fs::exists(fs::symlink_status(file_)))
    set_aside(file_, OldName::kept,
              "it is not an intact checkpoint of these arrays as Sluice saved it");
}

void Retention::remove_outdated() const noexcept try {
  for (const Outgoing& one : outgoing_) {
    if (path_of(one) != file_ && one.version.is_still_that_of(path_of(one)))
      fs::remove(path_of(one));
  }
} catch (const std::exception& error) {
  report_unseen(std::string("an old checkpoint stays: ") + error.what());
}

}  // namespace sluice::detail
