#pragma once

#include <map>
#include <memory>
#include <vector>

#include "arrays/array_task.hpp"
#include "arrays/pipeline.hpp"
#include "schedule/operation.hpp"

namespace sluice::detail {

/// The read of some stored arrays into Views. What needs no stage is a plain transfer, and all else
/// goes through the pipeline.
class ArrayRead final : public ArrayTask<EnqueuedTask> {
 public:
  /// Throws unless each View fits its array. Nothing moves before `start`. The arrays' descriptions
  /// must outlast this read. A read in a stream has one part.
  ArrayRead(std::span<const ArrayPart> parts, const Options& options,
            Order order = Order::after_stream);

  /// It must then run on the caller's thread.
  [[nodiscard]] bool needs_decoder() const { return needs_decoder_; }
  /// All of its work, if that is one plain transfer. It has none left afterwards.
  [[nodiscard]] std::unique_ptr<Operation> take_plain_transfer();

  [[nodiscard]] std::uint64_t bytes() const override { return bytes_; }
  [[nodiscard]] int node() const override { return node_; }
  [[nodiscard]] Direction direction() const override { return Direction::read; }
  Receipt start(const RequestContext& context) override;
  [[nodiscard]] bool has_settled() override {
    return plain_.empty() || plain_.back()->has_settled();
  }
  void settle() override;

  [[nodiscard]] Memory memory() const override;
  void require_readable() const override;
  [[nodiscard]] std::unique_ptr<GateSteps> steps_at(StreamGate& gate) override;

 private:
  /// The part of a View that one stored box fills.
  struct BoxRead {
    const ArrayDescription* array;
    const StoredBox* stored;
    PlacedView view;
    std::optional<kernels::Conversion> conversion;
    bool is_checked;
  };
  /// A main file, and the name of one of its data files.
  using DataFile = std::pair<const OpenFile*, std::string>;

  void add(const ArrayPart& part, Order order);
  void add_box(const BoxRead& read, const ArrayDescription& holder, Order order);
  /// Opens the next few data files that boxes wait for, or all for a read in a stream.
  void open_data_files(std::map<DataFile, std::vector<BoxRead>>& waiting, Order order);
  void add_plain(const OpenFile& file, const StridedSpan& memory, std::uint64_t offset);
  void require_path(const ArrayDescription& array, const StridedMemory& memory) const;
  void join_segments();
  void require_unchanged() const;

  Options options_;
  std::uint64_t bytes_ = 0;
  int node_ = any_node;
  bool needs_decoder_ = false;
  /// A file of many machines has more data files than a process may keep open.
  std::map<DataFile, std::vector<BoxRead>> waiting_;
  /// The arrays as their open data files hold them.
  std::deque<ArrayDescription> holders_;
  /// Each with the segments that are still to be joined into one transfer.
  std::map<const OpenFile*, std::vector<Segment>> files_;
  /// Those that have been found unchanged before their chunks were located.
  std::set<const OpenFile*> current_;
  std::vector<std::unique_ptr<Operation>> plain_;
  Pipeline pipeline_{Direction::read, options_};
};

}  // namespace sluice::detail
