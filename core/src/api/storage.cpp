#include <sluice/storage.hpp>

#include "base/fail.hpp"
#include "execute/execution.hpp"
#include "schedule/background_writes.hpp"
#include "storage/open_target.hpp"
#include "storage/storage_state.hpp"
#include "trace/trace_events.hpp"

namespace sluice {

using detail::translate_exceptions;

Storage::Storage(const std::string& name, Mode mode)
    : Storage(translate_exceptions([&] {
        detail::await_saves_of(name);
        return detail::storage_of({detail::open_target(name, mode)}, mode);
      })) {}

Storage Storage::striped(const std::vector<std::string>& members, std::size_t stripe, Mode mode) {
  return translate_exceptions(
      [&] { return detail::open_striped(members, stripe, mode, detail::Labels::checked); });
}

const std::string& Storage::name() const noexcept { return state_->volume.name(); }
Mode Storage::mode() const noexcept { return state_->mode; }

std::uint64_t Storage::size() const {
  return translate_exceptions([&] { return state_->volume.size(); });
}

void Storage::sync() const {
  if (mode() == Mode::read) return;
  const detail::TracedPause pause(name());
  translate_exceptions([&] {
    const auto sync_target = [&] { state_->volume.sync(); };
    state_->writes ? state_->writes->sync(sync_target) : sync_target();
  });
}

void Storage::commit() const {
  if (mode() != Mode::replace) {
    detail::fail(ErrorKind::invalid_argument,
                 "commit() is for Mode::replace; use sync() to make {} durable", name());
  }
  const detail::TracedPause pause(name());
  translate_exceptions([&] {
    state_->writes->commit([&](bool& is_published) { state_->file->commit(is_published); });
    // An earlier call may have given the file its name, and failed to make that durable.
    state_->file->require_nothing_lost();
  });
}

void Storage::discard() const {
  if (mode() != Mode::replace)
    detail::fail(ErrorKind::invalid_argument, "discard() is for Mode::replace, and {} is not",
                 name());
  state_->writes->discard([&] { state_->file->discard(); });
}

std::optional<std::string> Storage::why_unavailable(Path path, Space space,
                                                    Direction direction) const {
  if (direction == Direction::write && mode() == Mode::read) {
    return name() + " was opened for reading only";
  }
  return detail::unavailable_reason([&] {
    translate_exceptions([&] {
      detail::Execution empty(*state_, {direction, {}, space, {path}},
                              detail::Device::current(backend_of(space)));
      empty.require_path();
      // Pinning one page is the only way to learn whether the runtime accepts a mapping of this
      // file.
      if (path == Path::mapped && size() > 0) {
        const detail::FileMapping trial(state_->volume, {0, 1}, empty.copier(),
                                        detail::FileMapping::Lifetime::one_request);
      }
    });
  });
}

}  // namespace sluice
