#pragma once

#include <barrier>
#include <exception>
#include <functional>
#include <thread>
#include <vector>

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
  /// Each gets its number. Throws what the first of them threw.
  void run(const std::function<void(std::size_t)>& work);

 private:
  void do_part(std::size_t member);
  void dismiss();

  std::barrier<> meeting_;
  /// Null once they are to leave.
  const std::function<void(std::size_t)>* work_ = nullptr;
  std::vector<std::exception_ptr> failures_;
  std::vector<std::jthread> threads_;
};

}  // namespace sluice::bench
