#include "workload/crew.hpp"

#include <utility>

namespace sluice::bench {

Crew::Crew(std::size_t size) : meeting_(static_cast<std::ptrdiff_t>(size)), failures_(size) {
  try {
    for (std::size_t member = 1; member < size; ++member) {
      threads_.emplace_back([this, member] {
        for (meeting_.arrive_and_wait(); work_ != nullptr; meeting_.arrive_and_wait())
          do_part(member);
      });
    }
  } catch (...) {
    dismiss();
    throw;
  }
}

void Crew::dismiss() {
  work_ = nullptr;
  // Also for those that never started.
  (void)meeting_.arrive(static_cast<std::ptrdiff_t>(size() - threads_.size()));
  threads_.clear();
}

void Crew::do_part(std::size_t member) {
  try {
    (*work_)(member);
  } catch (...) {
    failures_[member] = std::current_exception();
  }
  meeting_.arrive_and_wait();
}

void Crew::run(const std::function<void(std::size_t)>& work) {
  work_ = &work;
  meeting_.arrive_and_wait();
  do_part(0);
  for (std::exception_ptr& failure : failures_) {
    if (failure) std::rethrow_exception(std::exchange(failure, nullptr));
  }
}

}  // namespace sluice::bench
