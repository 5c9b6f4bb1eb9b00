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

/// The handle through which a running kernel reads and writes a Storage. Get it from
/// `KernelReader::handle()`, and capture it by value.
///
/// Every call is collective over a Kokkos team: all threads of the team must make it, as for
/// `team_barrier`, and all get the same KernelStatus. Calls do not throw. `KernelReader::finish()`
/// throws the first failure.
///
/// A *tile* is a contiguous View, typically a subview, that lies inside the KernelReader's View.
/// Offsets count bytes, and offsets, sizes and addresses need no alignment. A kernel cannot extend
/// a file.
///
/// The handle owns nothing. It is valid for kernels on the reader's execution space instance, until
/// the next `KernelReader::finish()`.
class KernelIo {
 public:
  /// @private For Sluice's own use.
  explicit KernelIo(const detail::RingSet& rings) : rings_(rings) {}

  /// Reads one range for the whole team. All threads can use the data when the call returns.
  /// @param team The team handle of the `Kokkos::TeamPolicy`.
  /// @param tile The View to fill. All threads pass the same View.
  /// @param offset The position of the first byte in the target. All threads pass the same offset.
  /// @return The status of the read.
  template <class Member, class View>
  SLUICE_ENGINE_CALL KernelStatus read(const Member& team, const View& tile,
                                       std::uint64_t offset) const {
    return run(team, destination(tile, offset), true, false);
  }

  /// Reads one range per thread, and submits the commands together. All threads can use the data
  /// when the call returns.
  /// @param team The team handle of the `Kokkos::TeamPolicy`.
  /// @param tile This thread's View to fill. It may be empty. With vector lanes, the arguments of a
  ///   thread's first lane apply.
  /// @param offset The position of this thread's first byte in the target.
  /// @return The status of all reads together.
  template <class Member, class View>
  SLUICE_ENGINE_CALL KernelStatus read_each(const Member& team, const View& tile,
                                            std::uint64_t offset) const {
    return run(team, destination(tile, offset), true, true);
  }

  /// Writes one range for the whole team. The tile may be modified when the call returns.
  /// @param team The team handle of the `Kokkos::TeamPolicy`.
  /// @param tile The View to write. All threads pass the same View.
  /// @param offset The position of the first byte in the target. All threads pass the same offset.
  /// @return The status of the write.
  template <class Member, class View>
  SLUICE_ENGINE_CALL KernelStatus write(const Member& team, const View& tile,
                                        std::uint64_t offset) const {
    return run(team, range_of(tile, offset), false, false);
  }

  /// Writes one range per thread, and submits the commands together. The tiles may be modified when
  /// the call returns.
  /// @param team The team handle of the `Kokkos::TeamPolicy`.
  /// @param tile This thread's View to write. It may be empty. With vector lanes, the arguments of
  ///   a thread's first lane apply.
  /// @param offset The position of this thread's first byte in the target.
  /// @return The status of all writes together.
  template <class Member, class View>
  SLUICE_ENGINE_CALL KernelStatus write_each(const Member& team, const View& tile,
                                             std::uint64_t offset) const {
    return run(team, range_of(tile, offset), false, true);
  }

  /// Like read(), but returns while the first round of commands is in flight. Do not use the tile
  /// until wait() has returned for the ticket.
  /// @param team The team handle of the `Kokkos::TeamPolicy`.
  /// @param tile The View to fill. All threads pass the same View.
  /// @param offset The position of the first byte in the target. All threads pass the same offset.
  /// @return The ticket that this thread must pass to wait().
  template <class Member, class View>
  SLUICE_ENGINE_CALL KernelTicket submit_read(const Member& team, const View& tile,
                                              std::uint64_t offset) const {
    return submit(team, destination(tile, offset), true, false, true);
  }
  /// Like read_each(), but returns while the first round of commands is in flight. Do not use the
  /// tiles until wait() has returned for the ticket.
  /// @param team The team handle of the `Kokkos::TeamPolicy`.
  /// @param tile This thread's View to fill. It may be empty.
  /// @param offset The position of this thread's first byte in the target.
  /// @return The ticket that this thread must pass to wait().
  template <class Member, class View>
  SLUICE_ENGINE_CALL KernelTicket submit_read_each(const Member& team, const View& tile,
                                                   std::uint64_t offset) const {
    return submit(team, destination(tile, offset), true, true, true);
  }
  /// Like write(), but returns while the first round of commands is in flight. Do not modify the
  /// tile until wait() has returned for the ticket.
  /// @param team The team handle of the `Kokkos::TeamPolicy`.
  /// @param tile The View to write. All threads pass the same View.
  /// @param offset The position of the first byte in the target. All threads pass the same offset.
  /// @return The ticket that this thread must pass to wait().
  template <class Member, class View>
  SLUICE_ENGINE_CALL KernelTicket submit_write(const Member& team, const View& tile,
                                               std::uint64_t offset) const {
    return submit(team, range_of(tile, offset), false, false, true);
  }
  /// Like write_each(), but returns while the first round of commands is in flight. Do not modify
  /// the tiles until wait() has returned for the ticket.
  /// @param team The team handle of the `Kokkos::TeamPolicy`.
  /// @param tile This thread's View to write. It may be empty.
  /// @param offset The position of this thread's first byte in the target.
  /// @return The ticket that this thread must pass to wait().
  template <class Member, class View>
  SLUICE_ENGINE_CALL KernelTicket submit_write_each(const Member& team, const View& tile,
                                                    std::uint64_t offset) const {
    return submit(team, range_of(tile, offset), false, true, true);
  }

  /// Completes a submitted request. All threads can use its tiles when the call returns.
  ///
  /// A team may hold any number of tickets. It must wait for each of them, in any order, before the
  /// kernel ends. A ticket that is never waited for makes the reader unusable.
  /// @param team The team that submitted the request.
  /// @param ticket The ticket that this thread got from the submit call.
  /// @return The final status of the request.
  template <class Member>
  SLUICE_ENGINE_CALL KernelStatus wait(const Member& team, KernelTicket& ticket) const {
    const detail::KokkosTeam<Member> threads{team};
    return detail::TeamIo<detail::KokkosTeam<Member>>(threads, rings_, 0).wait(ticket);
  }

 private:
  template <class View>
  KOKKOS_FUNCTION static detail::TeamRange range_of(const View& tile, std::uint64_t offset) {
    // A tile with gaps gets a null address, so the request fails with `outside_memory`.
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

/// Lets running kernels read and write a Storage, through the KernelIo that handle() returns. It
/// can be moved, but not copied.
///
/// The kernels submit NVMe commands. For a file, a block device or `emulated:`, host threads serve
/// the commands as a software controller. For `nvme:`, the kernels use the drive's own queues,
/// which is untried from a GPU. On NVIDIA GPUs, a reader needs Volta or later.
///
/// A reader keeps its Storage and its View alive until it is destroyed or Kokkos is finalized.
/// Constructing and destroying a reader waits for the device, so use one reader for many kernels.
/// Use it from one host thread at a time. In a forked child, its calls throw `unavailable`.
/// @tparam Exec The Kokkos execution space of the kernels.
template <detail::ExecutionSpace Exec>
class KernelReader {
 public:
  /// Sets up the queues and the pinned buffers. The reader keeps using the size that the target has
  /// now.
  /// @param exec The execution space instance on which the kernels run.
  /// @param storage The target.
  /// @param memory The View that contains all tiles. `Exec` must be able to access its memory
  ///   space. If its elements are const, kernels can only write to the target.
  /// @param options The number and size of the queues, and the timeout.
  /// @throws sluice::Error `invalid_argument` if an option is outside its limits, `out_of_memory`
  ///   if the pinned limit leaves no room for one ring, and `unavailable` if a drive has no free
  ///   queue.
  template <detail::KokkosView View>
  KernelReader(const Exec& exec, const Storage& storage, const View& memory,
               const KernelOptions& options = {})
      : held_(
            detail::UntilFinalize<State>::make(exec, storage, memory, with_rings(exec, options))) {
    static_assert(Kokkos::SpaceAccessibility<Exec, typename View::memory_space>::accessible,
                  "kernels on this execution space cannot reach the View");
  }
  /// Takes over another reader, which may then only be destroyed or assigned to.
  KernelReader(KernelReader&&) noexcept = default;
  /// Ends this reader as the destructor does, and takes over another reader.
  KernelReader& operator=(KernelReader&&) noexcept = default;
  /// Fences the execution space instance. A failure that finish() has not thrown is printed to
  /// standard error.
  ~KernelReader() = default;

  /// Returns the handle for kernels to capture. Any number of kernels on the reader's execution
  /// space instance may use it, until the next finish().
  /// @throws sluice::Error `invalid_argument` if the reader has been moved from, or Kokkos has been
  ///   finalized.
  [[nodiscard]] KernelIo handle() { return KernelIo(state().service.rings()); }

  /// Fences the execution space instance, and reports the result of the kernels since the last
  /// finish().
  ///
  /// The reader can be used again afterwards, even after a failure, unless the controller was lost
  /// or a ticket was never waited for.
  /// @return The number of bytes that the kernels moved, per route.
  /// @throws sluice::Error The first failure of the kernels. KernelStatus lists the kind for each
  ///   status.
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

  /// Chooses the default number of rings. A CPU runs few teams at once, and two rings per thread
  /// let each team have two tickets in flight.
  static KernelOptions with_rings(const Exec& exec, KernelOptions options) {
    constexpr int max_default_rings = 128;
    if (options.rings == 0) options.rings = 2 * std::min(exec.concurrency(), max_default_rings / 2);
    return options;
  }

  std::shared_ptr<detail::UntilFinalize<State>> held_;
};

}  // namespace sluice
