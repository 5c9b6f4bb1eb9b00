#pragma once

#include <sluice/segment.hpp>

#include "harness/inspector.hpp"
#include "workload/workload.hpp"

namespace sluice::bench {

/// Assigns a place in memory to each range of some calls, and checks the calls' effects, whatever
/// order they ran in. All writes store the same new bytes at a given offset. So a read must return
/// the target's final bytes or, in a range that some call writes, the bytes from before the calls.
class CheckedCalls {
 public:
  CheckedCalls(const Workload& workload, std::span<const Call> calls);

  [[nodiscard]] std::uint64_t memory_bytes() const { return memory_bytes_; }
  [[nodiscard]] std::uint64_t moved_bytes() const { return moved_bytes_; }
  /// The segments of the call with index `call`.
  [[nodiscard]] std::span<const Segment> segments_of(std::size_t call) const {
    return std::span(segments_).subspan(first_segments_[call],
                                        first_segments_[call + 1] - first_segments_[call]);
  }

  /// Fills the sources of the writes, poisons the destinations of the reads, and saves the bytes
  /// that the check will need.
  void prepare(Span memory, const Storage& storage, Inspector& inspector, std::uint64_t seed);
  /// Throws `wrong_bytes` if a read or a write had the wrong effect.
  void check(const Storage& storage, Inspector& inspector) const;

 private:
  struct Place {
    Extent in_memory;
    std::uint64_t offset;
    bool is_written;
  };
  /// Some of the target's bytes, as they were before the calls.
  struct Earlier {
    Extent range;
    std::vector<std::byte> bytes;
  };

  /// Calls `visit(place, range, within)` for each place that overlaps `piece` of the memory.
  /// `range` is the overlap's range in the target, and `within` is its offset in `piece`.
  template <class Visit>
  void for_each_place_in(Extent piece, const Visit& visit) const;
  void note_earlier_bytes(const Storage& storage);
  [[nodiscard]] bool held_earlier(std::uint64_t offset, std::byte value) const;
  void check_reads(const Storage& storage, Inspector& inspector) const;
  void check_writes(const Storage& storage) const;

  std::vector<Place> places_;
  std::vector<std::size_t> first_segments_{0};
  std::uint64_t memory_bytes_ = 0;
  std::uint64_t moved_bytes_ = 0;
  std::vector<Extent> written_;

  Span memory_{nullptr, 0, Space::host};
  std::vector<Segment> segments_;
  Content fresh_;
  /// `contested_` holds the ranges that are both read and written. `margins_` holds the rest of
  /// each page that a write covers only in part.
  std::vector<Earlier> contested_;
  std::vector<Earlier> margins_;
};

}  // namespace sluice::bench
