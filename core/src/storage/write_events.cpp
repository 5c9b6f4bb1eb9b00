#include "storage/write_events.hpp"

#include <sys/inotify.h>

#include <array>
#include <cstring>
#include <map>
#include <mutex>

#include "base/process.hpp"

namespace sluice::detail {
namespace {

struct Inotify {
  struct Watch {
    unsigned users = 0;
    std::uint64_t events = 0;
  };

  void read_events() {
    std::array<char, 4096> buffer;
    for (ssize_t size = 0; (size = read(instance.get(), buffer.data(), buffer.size())) > 0;) {
      inotify_event event;
      for (const char* at = buffer.data(); at < buffer.data() + size;
           at += sizeof event + event.len) {
        std::memcpy(&event, at, sizeof event);
        if ((event.mask & IN_Q_OVERFLOW) != 0) ++overflows;
        if (const auto found = watches.find(event.wd); found != watches.end())
          ++found->second.events;
      }
    }
  }

  std::mutex mutex;
  Descriptor instance;
  /// Linux gives all watches of one file the same number.
  std::map<int, Watch> watches;
  /// A queue that overflows may have dropped an event of any file.
  std::uint64_t overflows = 0;
};

}  // namespace

WriteEvents::WriteEvents(const Descriptor& file, std::uint32_t mask) {
  auto& inotify = process_wide<Inotify>();
  const std::lock_guard lock(inotify.mutex);
  if (!inotify.instance) {
    const StdioReservation taken;
    inotify.instance = Descriptor(inotify_init1(IN_NONBLOCK | IN_CLOEXEC));
  }
  watch_ = inotify_add_watch(inotify.instance.get(), file.proc_path().c_str(), mask | IN_MASK_ADD);
  if (watch_ >= 0) ++inotify.watches[watch_].users;
}

WriteEvents::~WriteEvents() {
  if (watch_ < 0) return;
  auto& inotify = process_wide<Inotify>();
  const std::lock_guard lock(inotify.mutex);
  if (--inotify.watches[watch_].users > 0) return;
  inotify.watches.erase(watch_);
  inotify_rm_watch(inotify.instance.get(), watch_);
}

std::optional<std::uint64_t> WriteEvents::count() const {
  if (watch_ < 0) return std::nullopt;
  auto& inotify = process_wide<Inotify>();
  const std::lock_guard lock(inotify.mutex);
  inotify.read_events();
  return inotify.watches[watch_].events + inotify.overflows;
}

}  // namespace sluice::detail
