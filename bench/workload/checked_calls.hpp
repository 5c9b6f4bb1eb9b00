#pragma once

#include <sluice/segment.hpp>

#include "harness/inspector.hpp"
#include "workload/workload.hpp"

namespace sluice::bench {

/// Gives each range of some calls a place in memory, and checks what the calls did, in whichever
/// order they ran. All their writes bring the same fresh bytes for an offset. So a read must find
/// what the target holds afterwards or, where a call writes, what it held before.
class CheckedCalls {
 public:
  CheckedCalls(const Workload& workload, std::span<const Call> calls);

  [[nodiscard]] std::uint64_t memory_bytes() const { return memory_bytes_; }
  [[nodiscard]] std::uint64_t moved_bytes() const { return moved_bytes_; }
  /// Those of the call with this index.
  [[nodiscard]] std::span<const Segment> segments_of(std::size_t call) const {
    return std::span(segments_).subspan(first_segments_[call],
                                        first_segments_[call + 1] - first_segments_[call]);
  }

  /// Fills the places of writes, poisons those of reads, and notes what the check will need.
  void prepare(Span memory, const Storage& storage, Inspector& inspector, std::uint64_t seed);
  /// Throws `wrong_bytes`.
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

  /// `visit` gets a place, the range of the target whose bytes it has in `piece` of the memory, and
  /// where in that piece they start.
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
  /// Where reads and writes meet; and the rest of each page that a write covers in part.
  std::vector<Earlier> contested_;
  std::vector<Earlier> margins_;
};

}  // namespace sluice::bench
