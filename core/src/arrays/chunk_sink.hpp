#pragma once

#include <sluice/storage.hpp>

#include "arrays/batch_transfer.hpp"

namespace sluice::detail {

/// Takes compressed chunks, which follow each other with no gaps. This one drops them, for a caller
/// who only wants their sizes.
class ChunkSink {
 public:
  virtual ~ChunkSink() = default;

  /// Whether a drive sets the pace.
  [[nodiscard]] virtual bool is_file() const { return false; }
  /// For each range in their order, on one thread at a time. Its values come from `view`.
  virtual void reserve(Extent /*range*/, const StridedMemory& /*view*/) {}
  /// For each range after `reserve`, on any thread. `stored` is free again on return.
  virtual Receipt put(const Segment& /*stored*/, const Batch& /*batch*/,
                      const BatchTransfer::Settings& /*settings*/) {
    return {};
  }
};

/// For a file that has room for the chunks.
class FileSink : public ChunkSink {
 public:
  FileSink(const Storage& file, std::uint64_t end) : file_(file), end_(end) {}

  [[nodiscard]] bool is_file() const final { return true; }
  void reserve(Extent range, const StridedMemory& view) override;
  Receipt put(const Segment& stored, const Batch& batch,
              const BatchTransfer::Settings& settings) final;

 protected:
  const Storage& file_;
  /// Of the room.
  std::uint64_t end_;
};

/// For a file that grows with them. It may be longer than they need.
class GrowingFileSink final : public FileSink {
 public:
  using FileSink::FileSink;

  void reserve(Extent range, const StridedMemory& view) override;
};

/// Throws for Views that gave other chunks when they were measured.
[[noreturn]] void fail_as_changed_while_saved();

}  // namespace sluice::detail
