#include "arrays/encoded_arrays.hpp"

namespace sluice::detail {

EncodedArrays::EncodedArrays(std::vector<Array> arrays, std::size_t block_bytes,
                             std::uint64_t* results)
    : arrays_(std::move(arrays)), results_(results) {
  for (const Array& array : arrays_) {
    // The plans treat the host's address space as the file, so an address serves as an offset.
    const IndexBox box = array.view.box();
    const StoredBox stored{box, address_of(array.stored), box.count() * array.spec.element_bytes(),
                           ChecksumTable{0, block_bytes}};
    order_.push_back(&plans_.emplace_back(array.spec, stored, array.view, array.conversion));
    plans_.back().is_always_copied = true;
  }
}

EncodedArrays::~EncodedArrays() {
  release_on(device_, [this](Runtime&) { encoders_.clear(); });
}

std::unique_ptr<EncodedArrays> EncodedArrays::enqueue(StreamHandle stream,
                                                      std::vector<Array> arrays,
                                                      std::size_t block_bytes,
                                                      std::uint64_t* results) {
  auto encoded = std::make_unique<EncodedArrays>(std::move(arrays), block_bytes, results);
  const Batcher::Limits limits = Batcher::limits_for_device(Scratch::largest, {});
  const auto stages = kernels_for(encoded->order_, limits);
  if (!stages) return nullptr;
  encoded->batches_ = Batcher(encoded->order_, limits).all();
  std::size_t largest = 0;
  for (const Batch& batch : encoded->batches_)
    largest = std::max(largest, batch.results_offset() + batch.results_bytes());
  while (encoded->encoders_.size() < std::min<std::size_t>(2, encoded->batches_.size())) {
    auto scratch = Scratch::borrow(encoded->device_, largest, Scratch::Lifetime::stream_ordered);
    if (!scratch) break;
    encoded->encoders_.emplace_back(encoded->device_, std::move(scratch));
  }
  if (encoded->encoders_.empty()) return nullptr;
  encoded->enqueue_work(stream, *stages);
  return encoded;
}

void EncodedArrays::enqueue_work(StreamHandle stream, const DeviceStages& stages) {
  Event mark(device_);
  mark.record(stream);
  for (Encoder& encoder : encoders_) mark.hold(encoder.stream.enqueueing());
  std::uint64_t* results = results_;
  std::vector<Copy> copies;
  for (std::size_t number = 0; number < batches_.size(); ++number) {
    const Batch& batch = batches_[number];
    Encoder& encoder = encoders_[number % encoders_.size()];
    std::byte* scratch = encoder.scratch->data();
    launch_stages(stages, Direction::write, batch, scratch, encoder.stream.enqueueing());
    copies.assign(1, {results, scratch + batch.results_offset(), batch.results_bytes()});
    results += batch.results;
    std::byte* const first = arrays_.front().stored;
    for (const auto& [memory, address] : batch.segments(scratch, arrays_.front().view.memory.space))
      copies.push_back({first + (address - address_of(first)), memory.data(), memory.size()});
    device_.runtime->copy_many(copies, encoder.stream.enqueueing());
  }
  for (Encoder& encoder : encoders_) {
    mark.record(encoder.stream.enqueueing());
    mark.hold(stream);
  }
}

void EncodedArrays::finish() {
  const DeviceScope scope(device_);
  for (Encoder& encoder : encoders_) encoder.stream.finish();
  encoders_.clear();
  StageResults sorted(Direction::write, order_);
  const std::uint64_t* results = results_;
  for (const Batch& batch : batches_)
    sorted.review(batch, std::exchange(results, results + batch.results));
  sorted.require_all_fit(StageResults::Values::unreadable);
}

}  // namespace sluice::detail
