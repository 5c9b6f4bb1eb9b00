#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "memory/pages.hpp"
#include "nvme/registers.hpp"

namespace sluice::detail::nvme {

/// A queue pair for a host thread: the queue engine, its memory, and waits with a timeout. One
/// thread may use it at a time. It may be destroyed only after the controller has stopped using it.
class Queue {
 public:
  static constexpr std::uint32_t most_bounce_bytes = 128 * kib;

  Queue(Registers& registers, std::uint16_t id, std::uint32_t slots,
        std::uint32_t largest_transfer);

  [[nodiscard]] std::uint16_t id() const { return id_; }
  [[nodiscard]] std::uint64_t submissions_address() const { return bus(0); }
  [[nodiscard]] std::uint64_t completions_address() const { return bus(layout_.completions); }
  [[nodiscard]] QueuePair& engine() { return engine_; }

  /// Returns a bounce buffer that is already mapped for DMA. Only one command may use it at a time.
  [[nodiscard]] std::span<std::byte> bounce() const {
    return {pages_.data() + layout_.bounce, layout_.end - layout_.bounce};
  }
  [[nodiscard]] const DmaMapping& own_mapping() const { return mapping_; }

  void set_data(Submission& entry, const std::byte* data, std::uint32_t size,
                const DmaMapping& mapping) {
    auto* list = reinterpret_cast<std::uint64_t*>(pages_.data() + entry.id * layout_.list_bytes);
    set_prps(entry, address_of(data), size, mapping, list, mapping_);
  }

  /// Submits the prepared commands, and returns a completion if there is one.
  [[nodiscard]] std::optional<Completion> poll() {
    Completion completion;
    return try_take(completion) ? std::optional(completion) : std::nullopt;
  }

  /// Waits for a completion. At least one command must be in flight. If this throws, the controller
  /// has been stopped.
  [[nodiscard]] Completion wait() {
    Completion completion;
    return try_take(completion) ? completion : wait_with_deadline();
  }

  /// Waits for every command in flight, and calls `visit` with each completion.
  template <class Visit>
  void wait_all(const Visit& visit) {
    while (engine_.in_flight() > 0) {
      visit(wait());
      engine_.batch([&](QueuePair& ring) {
        for (Completion posted; ring.reap(posted) == QueuePair::Reaped::completion;) visit(posted);
      });
    }
  }

  /// Waits until no command of this queue can access memory.
  void drain() noexcept;

 private:
  struct Layout {
    Layout(std::uint32_t slots, std::uint32_t largest_transfer);
    std::size_t list_bytes;
    /// The offset of the completion ring in `rings_`, after the submission ring.
    std::size_t completions;
    std::size_t rings;
    /// The offset of the bounce buffer in `pages_`, after the PRP lists.
    std::size_t bounce;
    std::size_t end;
  };

  [[nodiscard]] std::uint64_t bus(std::size_t offset) const {
    return ring_mapping_(address_of(rings_.data() + offset));
  }

  /// Rings the doorbells only when no completion is left to reap, so that each write covers a
  /// batch.
  bool try_take(Completion& completion) {
    QueuePair::Reaped reaped = engine_.reap(completion);
    if (reaped == QueuePair::Reaped::nothing) {
      engine_.ring();
      registers_.transport().lend_thread(id_);
      reaped = engine_.reap(completion);
    }
    if (reaped == QueuePair::Reaped::unknown_id) fail_unknown(completion.id());
    return reaped == QueuePair::Reaped::completion;
  }

  Completion wait_with_deadline();
  [[noreturn]] void fail_unknown(std::uint16_t command_id);

  Registers& registers_;
  std::uint16_t id_;
  Layout layout_;
  Pages rings_;
  DmaMapping ring_mapping_;
  Pages pages_;
  DmaMapping mapping_;
  std::vector<std::uint32_t> id_links_;
  QueuePair engine_;
};

}  // namespace sluice::detail::nvme
