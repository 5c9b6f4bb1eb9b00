#pragma once

#include "arrays/pipeline.hpp"
#include "memory/copy_stream.hpp"
#include "memory/scratch.hpp"

namespace sluice::detail {

/// Views that a GPU brings into their stored form in pinned memory, with their checksums, as a part
/// of one of the program's streams. Two streams of Sluice's take turns at the batches, so that the
/// kernels of one run while the other copies. Destruction waits for both.
class EncodedArrays {
 public:
  struct Array {
    ArrayHeading heading;
    PlacedView view;
    std::optional<kernels::Conversion> conversion;
    /// Where its values go, row-major.
    std::byte* stored;
  };

  /// The stream's later work may change the Views, which lie on its device. That device is current.
  /// `results` is pinned, and has room for all checksums and misfits. Null if the device has no
  /// kernels or no scratch memory for them.
  [[nodiscard]] static std::unique_ptr<EncodedArrays> enqueue(StreamHandle stream,
                                                              std::vector<Array> arrays,
                                                              std::size_t block_bytes,
                                                              std::uint64_t* results);
  EncodedArrays(std::vector<Array> arrays, std::size_t block_bytes, std::uint64_t* results);
  EncodedArrays(const EncodedArrays&) = delete;
  EncodedArrays& operator=(const EncodedArrays&) = delete;
  ~EncodedArrays();

  /// Once the stream has passed: gives the scratch memory back, and sorts the checksums. Throws if
  /// a value did not fit its new type.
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

  void put_in(StreamHandle stream, const DeviceStages& stages);

  const std::vector<Array> arrays_;
  const Device device_ = arrays_.front().view.memory.device;
  std::uint64_t* const results_;
  std::deque<BoxPlan> plans_;
  std::vector<BoxPlan*> order_;
  std::vector<Batch> batches_;
  std::deque<Encoder> encoders_;
};

}  // namespace sluice::detail
