#include "drive/partial_files.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <climits>
#include <ctime>
#include <map>
#include <mutex>
#include <random>
#include <string>

#include "base/process.hpp"

namespace sluice::detail {
namespace {

constexpr std::string_view partial_prefix = ".sluice-partial-";

std::string prefix_of_this_host() {
  std::array<char, HOST_NAME_MAX + 1> host{};
  gethostname(host.data(), host.size() - 1);
  return fmt::format("{}{:016x}-", partial_prefix, std::hash<std::string_view>()(host.data()));
}

/// The lock covers one byte far beyond any data. It is a shared lock, so that it blocks no reader:
/// NFS and Lustre turn libhdf5's `flock` into a lock on all bytes.
struct flock writers_lock(short type) {
  struct flock lock {};
  lock.l_type = type;
  lock.l_start = off_t{1} << 62;
  lock.l_len = 1;
  return lock;
}

bool is_abandoned(const std::filesystem::path& path, bool is_of_this_host) {
  struct stat status {};
  if (is_in_use(path) || lstat(path.c_str(), &status) != 0) return false;
  // Two cases need a grace period. A network file system may be mounted with locks that other
  // machines do not see. An empty file may be so new that its writer has not locked it yet.
  using namespace std::chrono_literals;
  const std::chrono::seconds grace = !is_of_this_host ? 24h : status.st_size == 0 ? 1min : 0s;
  return grace == 0s || std::time(nullptr) - status.st_mtime > grace.count();
}

}  // namespace

std::filesystem::path fresh_partial_name(const std::filesystem::path& destination) {
  constexpr std::size_t longest_hint = 32;
  // Keep the name ASCII: some file systems reject a name that ends in the middle of a UTF-8
  // character.
  std::string hint = destination.filename().string().substr(0, longest_hint);
  std::ranges::replace_if(
      hint, [](unsigned char letter) { return letter > 'z'; }, '_');
  std::random_device random;
  return destination.parent_path() /
         fmt::format("{}{:08x}{:08x}-{}", prefix_of_this_host(), random(), random(), hint);
}

std::optional<std::string_view> destination_of_partial(std::string_view name) {
  if (!name.starts_with(partial_prefix)) return std::nullopt;
  name.remove_prefix(partial_prefix.size());
  // Skip the hash of the machine's name, and the random part.
  for (int part = 0; part < 2; ++part) {
    const std::size_t end = name.find('-');
    name.remove_prefix(end == std::string_view::npos ? name.size() : end + 1);
  }
  return name;
}

bool is_in_use(const std::filesystem::path& partial) {
  const Descriptor file = Descriptor::open(partial, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
  struct stat status {};
  struct flock holder = writers_lock(F_WRLCK);
  return !file || fstat(file.get(), &status) != 0 || !S_ISREG(status.st_mode) ||
         fcntl(file.get(), F_OFD_GETLK, &holder) != 0 || holder.l_type != F_UNLCK;
}

void set_in_use(const Descriptor& file, bool is_in_use) {
  // Without lock support, the query in `is_in_use` fails too, so the file never counts as
  // abandoned.
  struct flock lock = writers_lock(is_in_use ? F_RDLCK : F_UNLCK);
  fcntl(file.get(), F_OFD_SETLK, &lock);
}

void clear_partial_files(const std::filesystem::path& folder) {
  // Listing the folder for every new file would make filling a folder take quadratic time. So after
  // listing a large folder, this function skips one call per `entries_worth_a_call` entries.
  constexpr std::size_t entries_worth_a_call = 256;
  struct Large {
    std::mutex mutex;
    std::map<std::filesystem::path, std::size_t> calls_to_skip;
  };
  auto& [mutex, calls_to_skip] = process_wide<Large>();
  std::unique_lock lock(mutex);
  if (const auto known = calls_to_skip.find(folder); known != calls_to_skip.end()) {
    if (--known->second == 0) calls_to_skip.erase(known);
    return;
  }
  lock.unlock();
  const std::string own_prefix = prefix_of_this_host();
  std::size_t entries = 0;
  std::error_code unreadable;
  for (std::filesystem::directory_iterator entry(folder, unreadable), end; entry != end;
       entry.increment(unreadable), ++entries) {
    const std::string name = entry->path().filename();
    if (destination_of_partial(name) && is_abandoned(*entry, name.starts_with(own_prefix)))
      unlink(entry->path().c_str());
  }
  if (entries < entries_worth_a_call) return;
  lock.lock();
  calls_to_skip[folder] = entries / entries_worth_a_call;
}

}  // namespace sluice::detail
