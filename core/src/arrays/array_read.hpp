#pragma once

#include <map>
#include <memory>
#include <vector>

#include "arrays/array_task.hpp"
#include "arrays/pipeline.hpp"
#include "schedule/operation.hpp"

namespace sluice::detail {

/// A task that reads stored arrays into Views. A box that needs no stage is read by a plain
/// transfer, and all other boxes go through the `Pipeline`.
class ArrayRead final : public ArrayTask<EnqueuedTask> {
 public:
  /// Throws unless each View matches its array in type and shape. No bytes move before `start`. The
  /// arrays' descriptions must outlive this object. With `Order::in_stream`, `parts` has one entry.
  ArrayRead(std::span<const ArrayPart> parts, const Options& options,
            Order order = Order::after_stream);

  /// Whether an array needs its format's `Decoder`. If so, the read must run on the caller's
  /// thread.
  [[nodiscard]] bool needs_decoder() const { return needs_decoder_; }
  /// If the whole read is one plain transfer, hands that transfer over and keeps no work. Otherwise
  /// returns null.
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
  /// A main file, and the name of one of its data files (see `Files::per_host`).
  using DataFile = std::pair<const OpenFile*, std::string>;

  void add(const ArrayPart& part, Order order);
  void add_box(const BoxRead& read, const ArrayDescription& holder, Order order);
  /// Opens the next few data files in `waiting` and plans their boxes. A read in a stream opens all
  /// of them.
  void open_data_files(std::map<DataFile, std::vector<BoxRead>>& waiting, Order order);
  void add_plain(const OpenFile& file, const StridedSpan& memory, std::uint64_t offset);
  void require_path(const ArrayDescription& array, const StridedMemory& memory) const;
  void join_segments();
  void require_unchanged() const;

  Options options_;
  std::uint64_t bytes_ = 0;
  int node_ = any_node;
  bool needs_decoder_ = false;
  /// The boxes whose data files are not open yet. A file that many machines wrote has more data
  /// files than a process may keep open.
  std::map<DataFile, std::vector<BoxRead>> waiting_;
  /// One description per array and open data file, which the plans of that file's boxes refer to.
  std::deque<ArrayDescription> holders_;
  /// The files that are read, each with the segments that `join_segments` has yet to merge into one
  /// transfer.
  std::map<const OpenFile*, std::vector<Segment>> files_;
  /// The files that have passed `require_current`, which must precede locating their chunks.
  std::set<const OpenFile*> current_;
  std::vector<std::unique_ptr<Operation>> plain_;
  Pipeline pipeline_{Direction::read, options_};
};

}  // namespace sluice::detail
