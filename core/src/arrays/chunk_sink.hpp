#pragma once

#include <sluice/storage.hpp>

#include "arrays/batch_transfer.hpp"

namespace sluice::detail {

/// Receives compressed chunks, which follow each other without gaps. The base class discards them,
/// for a caller that only needs their sizes.
class ChunkSink {
 public:
  virtual ~ChunkSink() = default;

  /// Whether the chunks go to a file, so that a drive may limit the speed.
  [[nodiscard]] virtual bool is_file() const { return false; }
  /// Called for each range in order, by one thread at a time. The range's values come from `view`.
  virtual void reserve(Extent /*range*/, const StridedMemory& /*view*/) {}
  /// Called for each range after its `reserve`, from any thread. The caller may reuse the memory of
  /// `stored` on return.
  virtual Receipt put(const Segment& /*stored*/, const Batch& /*batch*/,
                      const BatchTransfer::Settings& /*settings*/) {
    return {};
  }
};

/// Writes the chunks to a file that already has space for them.
class FileSink : public ChunkSink {
 public:
  FileSink(const Storage& file, std::uint64_t end) : file_(file), end_(end) {}

  [[nodiscard]] bool is_file() const final { return true; }
  void reserve(Extent range, const StridedMemory& view) override;
  Receipt put(const Segment& stored, const Batch& batch,
              const BatchTransfer::Settings& settings) final;

 protected:
  const Storage& file_;
  /// The end of the preallocated space.
  std::uint64_t end_;
};

/// Writes the chunks to a file that grows as needed. The file may end up longer than the chunks.
class GrowingFileSink final : public FileSink {
 public:
  using FileSink::FileSink;

  void reserve(Extent range, const StridedMemory& view) override;
};

/// Throws because a View has compressed to other chunk sizes than in the measuring pass.
[[noreturn]] void fail_as_changed_while_saved();

}  // namespace sluice::detail
