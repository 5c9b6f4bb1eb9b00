#pragma once

#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "suites/plan.hpp"

namespace sluice::bench {

/// What `read` and `write` share: a pass is consecutive requests through a window of the target,
/// each with its own place in memory, and the window starts in the row's cache state.
class WalkingTrial : public Trial {
 public:
  [[nodiscard]] std::uint64_t most_requests_per_pass() const override {
    return case_.requests_per_pass();
  }
  Figures take_figures() override;

 protected:
  WalkingTrial(const Case& point, Mode mode);

  void next_window(std::uint64_t requests);
  /// Loads or evicts the window. Nothing may look at the target between this and the timed part.
  void set_cache_state();
  /// Notes the window's cache state after the timed part.
  void close_window();
  /// For a read: unavailable unless the kernel's count bears out the row's name and its receipts.
  void require_cache_state(const Pass& pass) const;

  [[nodiscard]] Span place_of(std::uint64_t request) const {
    return memory_->span(request * case_.size, case_.size);
  }
  [[nodiscard]] std::uint64_t offset_of(std::uint64_t request) const {
    return window_.offset + request * case_.size;
  }
  [[nodiscard]] Span window_memory() const { return memory_->span(0, window_.size); }

  Case case_;
  Storage storage_;
  Inspector& inspector_;
  std::shared_ptr<Buffer> memory_;
  Extent window_;
  std::optional<double> cached_at_start_;

 private:
  std::map<std::string, std::vector<double>> samples_;
};

}  // namespace sluice::bench
