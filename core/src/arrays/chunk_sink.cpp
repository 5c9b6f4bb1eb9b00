#include "arrays/chunk_sink.hpp"

#include "arrays/array_write.hpp"

namespace sluice::detail {

void FileSink::reserve(Extent range, const StridedMemory& /*view*/) {
  if (range.end() > end_) fail_as_changed_while_saved();
}

Receipt FileSink::put(const Segment& stored, const Batch& batch,
                      const BatchTransfer::Settings& settings) {
  BatchTransfer transfer;
  const Receipt receipt = transfer.start_buffered({stored}, *file_.state(), batch, settings);
  transfer.settle();
  return receipt;
}

// Preallocation waits for the writes in flight, so the file grows in large steps.
void GrowingFileSink::reserve(Extent range, const StridedMemory& /*view*/) {
  if (range.end() <= end_) return;
  try {
    preallocate(file_, end_ = range.end() + std::max(range.end() / 2, 8 * range.size));
  } catch (const Error&) {
    // The disk may still have space for the chunks themselves.
    preallocate(file_, end_ = range.end());
  }
}

void fail_as_changed_while_saved() {
  fail(ErrorKind::invalid_argument, "an array has changed while it was being saved");
}

}  // namespace sluice::detail
