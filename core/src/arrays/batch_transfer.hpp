#pragma once

#include <list>

#include "arrays/batch.hpp"
#include "execute/sub_transfer.hpp"
#include "plan/segment_list.hpp"

namespace sluice::detail {

/// The transfer of a batch's stored bytes between storage and memory. After the destructor has
/// returned, nothing accesses that memory.
class BatchTransfer {
 public:
  /// The settings that all batches of a request share.
  struct Settings {
    Direction direction;
    Options options;
    /// The memory space of the buffer, and of any View that is transferred in place.
    Space space;
    std::uint64_t request_bytes;
    /// Whether the transfer is likely to reach the drive rather than only the page cache.
    bool reaches_drive;
    RequestContext context;
  };

  /// Copies to a GPU may still be under way on return.
  Receipt start(const Batch& batch, std::byte* buffer, const Settings& settings);
  /// Like `start`, for segments that are all in one of Sluice's buffers rather than in a View.
  Receipt start_buffered(std::vector<Segment> segments, StorageState& storage, const Batch& batch,
                         const Settings& settings);
  Receipt start(std::vector<Segment> segments, StorageState& storage, Purpose purpose,
                std::uint64_t bytes_to_follow, const Settings& settings);
  [[nodiscard]] bool has_settled();
  void settle();

 private:
  Receipt start_lists(std::span<const Segment> segments, Transfer transfer, StorageState& storage,
                      const RequestContext& context);

  std::list<SegmentList> lists_;
  std::list<SubTransfer> transfers_;
};

/// The memory space in which the CPU buffers stored bytes. It is pinned memory for cuFile and
/// hipFile, which accept only memory of their own runtime.
[[nodiscard]] Space cpu_space_for(const BatchTransfer::Settings& settings);

/// The name of the batch's array. Empty if the batch spans several arrays or tracing is off.
[[nodiscard]] std::string trace_label_of(const Batch& batch);

}  // namespace sluice::detail
