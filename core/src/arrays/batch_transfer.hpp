#pragma once

#include <list>

#include "arrays/batch.hpp"
#include "execute/sub_transfer.hpp"
#include "plan/segment_list.hpp"

namespace sluice::detail {

/// The stored bytes of a batch on their way through the engine. Once it is destroyed, nothing
/// touches their memory any more.
class BatchTransfer {
 public:
  /// The same for all batches of a request.
  struct Settings {
    Direction direction;
    Options options;
    /// That of the buffer, and of the Views that take bytes in place.
    Space space;
    std::uint64_t request_bytes;
    /// The drive is likely to take part, and not just the page cache.
    bool reaches_drive;
    RequestContext context;
  };

  /// Copies to a GPU may still be under way on return.
  Receipt start(const Batch& batch, std::byte* buffer, const Settings& settings);
  /// The same for stored bytes that lie in a buffer of Sluice's, and not in a View.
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

/// Where the CPU keeps stored bytes. A vendor's library serves only memory of its own runtime.
[[nodiscard]] Space cpu_space_for(const BatchTransfer::Settings& settings);

/// The name of a batch's array, if it has just one and there is a trace.
[[nodiscard]] std::string trace_label_of(const Batch& batch);

}  // namespace sluice::detail
