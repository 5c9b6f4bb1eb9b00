#pragma once

#include <atomic>
#include <barrier>
#include <exception>
#include <functional>
#include <thread>
#include <vector>

#include "workload/cpu_claims.hpp"

namespace sluice::bench {

/// Threads that work side by side with the caller, again and again. They are not the library's
/// workers, which the work itself needs, and starting them is not part of it.
class Crew {
 public:
  /// The caller counts as one.
  explicit Crew(std::size_t size);
  Crew(const Crew&) = delete;
  Crew& operator=(const Crew&) = delete;
  ~Crew() { dismiss(); }

  [[nodiscard]] std::size_t size() const { return failures_.size(); }
  /// Wakes them for the next `run`, each on a CPU of its own, which would otherwise take that time
  /// too.
  void stand_by();
  /// Each gets its number. Throws what the first of them threw.
  void run(const std::function<void(std::size_t)>& work);

 private:
  void serve(std::size_t member);
  void do_part(std::size_t member);
  void dismiss();

  /// The members sleep here between runs. Once past it they spin, until `work_` is set.
  std::barrier<> meeting_;
  CpuClaims cpus_;
  bool is_standing_by_ = false;
  std::atomic<bool> is_dismissed_ = false;
  /// Null between two runs.
  std::atomic<const std::function<void(std::size_t)>*> work_ = nullptr;
  std::atomic<std::size_t> awake_ = 0;
  std::atomic<std::size_t> at_work_ = 0;
  std::vector<std::exception_ptr> failures_;
  std::vector<std::jthread> threads_;
};

}  // namespace sluice::bench
