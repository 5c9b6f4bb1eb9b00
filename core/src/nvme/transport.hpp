#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "base/fail.hpp"
#include "memory/runtime.hpp"
#include "nvme/queue_engine.hpp"

namespace sluice::detail::nvme {

/// Host memory that a controller can reach until this is destroyed. It must not outlive its
/// transport.
class DmaMapping {
 public:
  /// Consecutive bus addresses from `bus_start`, which is that of the page at `start`.
  DmaMapping(std::uintptr_t start, std::uint64_t bus_start, std::function<void()> undo = {})
      : start_(start), bus_start_(bus_start), undo_(std::move(undo)) {}
  /// A bus address for each page from `start` on.
  DmaMapping(std::uintptr_t start, std::vector<std::uint64_t> pages)
      : start_(start), pages_(std::move(pages)) {}
  DmaMapping(const DmaMapping&) = delete;
  DmaMapping& operator=(const DmaMapping&) = delete;
  ~DmaMapping() {
    if (undo_) undo_();
  }

  /// The bus address of a byte.
  std::uint64_t operator()(std::uintptr_t address) const {
    const std::uint64_t within = address - start_;
    return pages_.empty() ? bus_start_ + within : pages_[within / page_bytes] + within % page_bytes;
  }

 private:
  std::uintptr_t start_;
  std::uint64_t bus_start_ = 0;
  std::vector<std::uint64_t> pages_;
  std::function<void()> undo_;
};

/// A child has a copy of the rings, but the parent's doorbells: it would replay old commands.
[[noreturn]] inline void fail_in_forked_child(const std::string& controller) {
  fail(ErrorKind::unavailable, "{} belongs to the process that opened it, not to a forked child",
       controller);
}

/// How Sluice reaches a controller: its registers, and bus addresses for memory.
class Transport {
 public:
  Transport() = default;
  Transport(const Transport&) = delete;
  Transport& operator=(const Transport&) = delete;
  virtual ~Transport() = default;

  [[nodiscard]] virtual std::uint32_t read_register(std::size_t offset) = 0;
  virtual void write_register(std::size_t offset, std::uint32_t value) = 0;
  /// The registers from offset 0x1000 on, which the engine writes itself.
  [[nodiscard]] virtual std::span<std::uint32_t> doorbells() = 0;

  /// For rings, which need consecutive bus addresses.
  [[nodiscard]] virtual DmaMapping map_contiguous(std::byte* memory, std::size_t size) = 0;
  /// `access` is the controller's.
  [[nodiscard]] virtual DmaMapping map(const std::byte* memory, std::size_t size,
                                       Access access) = 0;

  /// The owner of a queue calls this while it waits. A controller in software does its work here.
  virtual void lend_thread(std::uint16_t /*queue*/) {}
  /// Cuts the controller off from memory, even if it no longer obeys its registers.
  virtual void stop_dma() noexcept = 0;
};

}  // namespace sluice::detail::nvme
