#pragma once

// I/O from inside a running Kokkos kernel.

#include <cstdint>
#include <memory>
#include <type_traits>

#include <sluice/kernel/kernel_service.hpp>
#include <sluice/kernel/team_io.hpp>
#include <sluice/kokkos/kokkos_team.hpp>
#include <sluice/kokkos/view_transfer.hpp>

namespace sluice {

/// What a kernel captures. Every thread of a team makes each call, as for `team_barrier`. A tile is
/// a contiguous View inside the reader's own, and offsets count bytes.
class KernelIo {
 public:
  explicit KernelIo(const detail::RingSet& rings) : rings_(rings) {}

  /// One range for the team: all threads name the same. On return all of them can use the data.
  template <class Member, class View>
  SLUICE_ENGINE_CALL KernelStatus read(const Member& team, const View& tile,
                                       std::uint64_t offset) const {
    return run(team, destination(tile, offset), true, false);
  }
  /// One range for each thread, with one doorbell for all. A thread's tile may be empty.
  template <class Member, class View>
  SLUICE_ENGINE_CALL KernelStatus read_each(const Member& team, const View& tile,
                                            std::uint64_t offset) const {
    return run(team, destination(tile, offset), true, true);
  }
  template <class Member, class View>
  SLUICE_ENGINE_CALL KernelStatus write(const Member& team, const View& tile,
                                        std::uint64_t offset) const {
    return run(team, range_of(tile, offset), false, false);
  }
  template <class Member, class View>
  SLUICE_ENGINE_CALL KernelStatus write_each(const Member& team, const View& tile,
                                             std::uint64_t offset) const {
    return run(team, range_of(tile, offset), false, true);
  }

  // The same, returning while the controller works. Leave the tiles alone until `wait`.

  template <class Member, class View>
  SLUICE_ENGINE_CALL KernelTicket submit_read(const Member& team, const View& tile,
                                              std::uint64_t offset) const {
    return submit(team, destination(tile, offset), true, false, true);
  }
  template <class Member, class View>
  SLUICE_ENGINE_CALL KernelTicket submit_read_each(const Member& team, const View& tile,
                                                   std::uint64_t offset) const {
    return submit(team, destination(tile, offset), true, true, true);
  }
  template <class Member, class View>
  SLUICE_ENGINE_CALL KernelTicket submit_write(const Member& team, const View& tile,
                                               std::uint64_t offset) const {
    return submit(team, range_of(tile, offset), false, false, true);
  }
  template <class Member, class View>
  SLUICE_ENGINE_CALL KernelTicket submit_write_each(const Member& team, const View& tile,
                                                    std::uint64_t offset) const {
    return submit(team, range_of(tile, offset), false, true, true);
  }

  /// Every ticket must be waited for, in any order, before the kernel ends.
  template <class Member>
  SLUICE_ENGINE_CALL KernelStatus wait(const Member& team, KernelTicket& ticket) const {
    const detail::KokkosTeam<Member> threads{team};
    return detail::TeamIo<detail::KokkosTeam<Member>>(threads, rings_, 0).wait(ticket);
  }

 private:
  template <class View>
  KOKKOS_FUNCTION static detail::TeamRange range_of(const View& tile, std::uint64_t offset) {
    // A tile with gaps gets no address, and so lies outside the reader's memory.
    const void* data = detail::is_packed(tile) ? tile.data() : nullptr;
    return {static_cast<std::byte*>(const_cast<void*>(data)),
            detail::value_count(tile) * sizeof(typename View::value_type), offset};
  }

  template <class View>
  KOKKOS_FUNCTION static detail::TeamRange destination(const View& tile, std::uint64_t offset) {
    static_assert(!std::is_const_v<typename View::value_type>, "cannot read into a constant View");
    return range_of(tile, offset);
  }

  template <class Member>
  SLUICE_ENGINE_CALL KernelTicket submit(const Member& team, detail::TeamRange range, bool reads,
                                         bool each, bool park) const {
    const detail::KokkosTeam<Member> threads{team};
    detail::TeamIo<detail::KokkosTeam<Member>> io(threads, rings_, team.league_rank());
    if (each && !threads.is_first_lane()) range = {};
    return io.submit(each ? range : io.share_of(range), reads, park);
  }

  template <class Member>
  SLUICE_ENGINE_CALL KernelStatus run(const Member& team, detail::TeamRange range, bool reads,
                                      bool each) const {
    return submit(team, range, reads, each, false).status();
  }

  detail::RingSet rings_;
};

static_assert(std::is_trivially_copyable_v<KernelIo>);

/// Lets kernels on `exec` move bytes between a `Storage` and one View. It owns the rings, and keeps
/// both alive. Its end prints a failure that no `finish()` has thrown.
template <detail::ExecutionSpace Exec>
class KernelReader {
 public:
  template <detail::KokkosView View>
  KernelReader(const Exec& exec, const Storage& storage, const View& memory,
               const KernelOptions& options = {})
      : held_(
            detail::UntilFinalize<State>::make(exec, storage, memory, with_rings(exec, options))) {
    static_assert(Kokkos::SpaceAccessibility<Exec, typename View::memory_space>::accessible,
                  "kernels on this execution space cannot reach the View");
  }
  KernelReader(KernelReader&&) noexcept = default;
  KernelReader& operator=(KernelReader&&) noexcept = default;
  ~KernelReader() = default;

  /// For any number of kernels on `exec`, up to the next `finish()`.
  [[nodiscard]] KernelIo handle() { return KernelIo(state().service.rings()); }

  /// Fences `exec`, and throws the first failure that its kernels met. Unless that has cost the
  /// reader its rings, it can be used again.
  Receipt finish() {
    State& own = state();
    const detail::Region region("sluice::KernelReader::finish");
    detail::fence(own.exec, "sluice::KernelReader::finish: kernels may still use the rings");
    return own.service.collect();
  }

 private:
  struct State {
    template <class View>
    State(const Exec& space, const Storage& storage, const View& view, const KernelOptions& options)
        : exec(space),
          memory(std::make_shared<View>(view)),
          service(detail::stream_of(exec), storage, detail::hull_of(view),
                  !std::is_const_v<typename View::value_type>, options) {}
    ~State() { detail::fence(exec, "sluice::KernelReader: kernels may still use the rings"); }

    Exec exec;
    std::shared_ptr<const void> memory;
    detail::KernelService service;
  };

  State& state() {
    if (held_ && held_->value) return *held_->value;
    throw Error(ErrorKind::invalid_argument,
                "this KernelReader has been moved from, or Kokkos has been finalized");
  }

  /// A CPU runs few teams at once, and each may have two tickets.
  static KernelOptions with_rings(const Exec& exec, KernelOptions options) {
    constexpr int most_by_default = 128;
    if (options.rings == 0) options.rings = 2 * std::min(exec.concurrency(), most_by_default / 2);
    return options;
  }

  std::shared_ptr<detail::UntilFinalize<State>> held_;
};

}  // namespace sluice
