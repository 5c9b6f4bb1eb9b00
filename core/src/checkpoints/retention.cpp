#include "checkpoints/retention.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "arrays/read_in_parts.hpp"
#include "base/fail.hpp"
#include "formats/box_list.hpp"

namespace sluice::detail {
namespace {

namespace fs = std::filesystem;

/// Unlike `fs::equivalent`, this does not follow symbolic links, since a symbolic link would not
/// preserve the data.
bool are_hard_links(const fs::path& one, const fs::path& other) {
  struct stat first {};
  struct stat second {};
  return lstat(one.c_str(), &first) == 0 && lstat(other.c_str(), &second) == 0 &&
         first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

/// Returns the arrays for each rank to verify, or the reason why the file cannot be verified. The
/// boxes are distributed round-robin, starting at rank `next`.
std::variant<std::vector<Words>, Error> shares_of(const fs::path& file, std::size_t ranks,
                                                  std::size_t& next) try {
  std::vector<Words> shares(ranks);
  for (const StoredArray& stored : ArrayFile(file).arrays()) {
    stored.description()->require_readable();
    const auto array = listable_copy(*stored.description());
    if (!array) fail(ErrorKind::wrong_bytes, "{} has no checksums", stored.description()->title());
    std::map<std::size_t, std::vector<std::size_t>> boxes;
    for (std::size_t box = 0; box < array->boxes.size(); ++box)
      boxes[next++ % ranks].push_back(box);
    for (const auto& [rank, own] : boxes) append_array(shares[rank], *array, own);
  }
  return shares;
} catch (const Error& error) {
  return error;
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
    return print_warning(fmt::format("{} is kept as {}: {}", file.string(), aside.string(), why));
  if (errno != ENOENT) fail_system(ErrorKind::io, errno, "cannot set {} aside", file.string());
}

void Retention::share_out(const fs::path& file, FileVersion version,
                          std::span<const Outgoing> outgoing, std::span<Words> ranks) {
  for (Words& words : ranks) append(words, {version.nanoseconds, outgoing.size()});
  std::size_t next = 0;
  for (const Outgoing& one : outgoing) {
    Words common;
    append_text(common, one.name);
    append(common, {one.version.size, one.version.nanoseconds});
    append_text(common, one.data_folder);
    const auto shares = one.is_verified
                            ? std::vector<Words>()
                            : shares_of(file.parent_path() / one.name, ranks.size(), next);
    const auto* dealt = std::get_if<std::vector<Words>>(&shares);
    for (std::size_t rank = 0; rank < ranks.size(); ++rank) {
      Words& words = ranks[rank];
      words.insert(words.end(), common.begin(), common.end());
      append_text(words, dealt == nullptr && rank == 0 ? std::get<Error>(shares).what() : "");
      append_list(words, dealt == nullptr || dealt->empty() ? Words() : (*dealt)[rank]);
    }
  }
}

Retention::Retention(fs::path file, WordReader& words)
    : file_(std::move(file)), version_{0, words.next()} {
  for (std::uint64_t count = words.next(); count > 0; --count) {
    const Outgoing& one = outgoing_.emplace_back(
        Outgoing{words.text(), {words.next(), words.next()}, false, words.text()});
    const std::string failure = words.text();
    WordReader share(words.list());
    try {
      if (!failure.empty()) throw Error(ErrorKind::wrong_bytes, failure);
      // Open the file now, since opening it in the background would wait for the very save that
      // replaces it.
      const auto opened = share.size() > 0 ? open_as_described(path_of(one), one.version) : nullptr;
      while (share.size() > 0)
        unverified_.emplace_back(path_of(one), StoredArray(take_array(share, opened)));
    } catch (const Error& error) {
      unverified_.emplace_back(path_of(one), error);
    }
  }
}

void Retention::prepare() {
  for (const auto& [name, share] : std::exchange(unverified_, {})) {
    try {
      if (const auto* error = std::get_if<Error>(&share)) throw deep_copy_of(*error);
      verify_boxes(std::get<StoredArray>(share));
    } catch (const Error& error) {
      // The error may be transient and this save may fail, so the old name stays until the new
      // checkpoint is durable. After that, the hard link preserves the data.
      set_aside(name, OldName::kept, error.what());
    }
  }
}

fs::path Retention::hidden_name_of(const Outgoing& one) const {
  const std::string token =
      one.data_folder.substr(one.data_folder.size() - SharedFile::token_letters);
  return file_.parent_path() / (std::string(hidden_checkpoint_prefix) + token);
}

void Retention::before_naming(int fd) {
  version_.stamp(fd);
  const auto replaced = std::ranges::find(outgoing_, file_.filename().string(), &Outgoing::name);
  if (replaced != outgoing_.end() && replaced->version.is_still_that_of(file_)) {
    // Without this hidden link, the replaced checkpoint's data files would never be removed.
    if (!replaced->data_folder.empty())
      std::ignore = link(file_.c_str(), hidden_name_of(*replaced).c_str());
  } else if (fs::exists(fs::symlink_status(file_))) {
    set_aside(file_, OldName::kept,
              "it is not an intact checkpoint of these arrays as Sluice saved it");
  }
}

void Retention::after_naming() noexcept try {
  for (const Outgoing& one : outgoing_) {
    if (path_of(one) != file_ && one.version.is_still_that_of(path_of(one)))
      one.data_folder.empty() ? (void)fs::remove(path_of(one))
                              : fs::rename(path_of(one), hidden_name_of(one));
    if (!one.data_folder.empty()) SharedFile::remove(hidden_name_of(one));
  }
} catch (const std::exception& error) {
  print_warning(std::string("an old checkpoint stays: ") + error.what());
}

}  // namespace sluice::detail
