#pragma once

#include "arrays/pipeline.hpp"
#include "memory/copy_stream.hpp"
#include "memory/scratch.hpp"

namespace sluice::detail {

/// Converts GPU Views to their stored form in pinned memory and computes their checksums, ordered
/// within one of the program's streams. Two internal streams alternate between batches, so that the
/// kernels of one run while the other copies. The destructor waits for both streams.
class EncodedArrays {
 public:
  struct Array {
    ArraySpec spec;
    PlacedView view;
    std::optional<kernels::Conversion> conversion;
    /// The destination of the array's values, in row-major order.
    std::byte* stored;
  };

  /// Enqueues the work on `stream`, whose later work may change the Views. The Views must be on the
  /// stream's device, which must be current. `results` is pinned memory with room for all checksums
  /// and conversion errors. Returns null if the kernels or their scratch memory are unavailable.
  [[nodiscard]] static std::unique_ptr<EncodedArrays> enqueue(StreamHandle stream,
                                                              std::vector<Array> arrays,
                                                              std::size_t block_bytes,
                                                              std::uint64_t* results);
  EncodedArrays(std::vector<Array> arrays, std::size_t block_bytes, std::uint64_t* results);
  EncodedArrays(const EncodedArrays&) = delete;
  EncodedArrays& operator=(const EncodedArrays&) = delete;
  ~EncodedArrays();

  /// Call once the stream has completed the work. Releases the scratch memory and assigns the
  /// checksums to their arrays. Throws if a value did not fit its new type.
  void finish();
  [[nodiscard]] const std::vector<std::uint64_t>& checksums_of(std::size_t array) const {
    return plans_[array].checksums;
  }

 private:
  struct Encoder {
    Encoder(Device device, std::unique_ptr<Scratch> borrowed)
        : scratch(std::move(borrowed)), stream(device) {}

    std::unique_ptr<Scratch> scratch;
    CopyStream stream;
  };

  void enqueue_work(StreamHandle stream, const DeviceStages& stages);

  const std::vector<Array> arrays_;
  const Device device_ = arrays_.front().view.memory.device;
  std::uint64_t* const results_;
  std::deque<BoxPlan> plans_;
  std::vector<BoxPlan*> order_;
  std::vector<Batch> batches_;
  std::deque<Encoder> encoders_;
};

}  // namespace sluice::detail
