#include "drive/truncation_canary.hpp"

#include <random>

#include "base/fail.hpp"
#include "drive/file.hpp"
#include "memory/fault_guard.hpp"

namespace sluice::detail {

TruncationCanary::TruncationCanary(File& file, std::uint64_t size) : file_(file), size_(size) {
  if (file.is_block_device()) {
    watched_bytes_ = size;
    return;
  }
  if (size == 0) return;
  const std::uint64_t last_page = round_down(size - 1, page_size());
  // The mark is never zero, because a file that has grown back reads as zeros there.
  mark_ = std::random_device()() | 1;
  (void)unavailable_reason([&] {
    Pages page = Pages::copy_of_page(file.fd(), last_page, file.name());
    if (const int code = copy_without_signals(page.data(), &mark_, sizeof mark_)) {
      // Either the file has just been truncated, or the system forbids `process_vm_readv`.
      is_known_dead_ =
          code == EFAULT && file.query_status(File::StatMode::by_descriptor).size <= last_page;
      return;
    }
    page_.emplace(std::move(page));
    watched_bytes_ = last_page;
  });
}

bool TruncationCanary::is_alive() const {
  if (!page_) return !is_known_dead_;
  file_.await_truncation();
  if (!equals_without_signals(reinterpret_cast<const std::uint32_t*>(page_->data()), mark_))
    is_known_dead_ = true;
  return !is_known_dead_;
}

}  // namespace sluice::detail
