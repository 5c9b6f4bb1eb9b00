#pragma once

#include <memory>

#include <sluice/registration.hpp>

#include "suites/cache_control.hpp"
#include "suites/plan.hpp"

namespace sluice::bench {

/// The base of trials in which each request of a pass has its own slice of one buffer. That slice
/// is called the request's place.
class CaseTrial : public Trial {
 public:
  Figures take_figures() override { return cache_.take_figures(); }

 protected:
  CaseTrial(const Case& point, Mode mode, std::uint64_t places)
      : case_(point),
        storage_(point.target->open(mode)),
        cache_(storage_, point.cache),
        inspector_(point.workspace->inspector(point.space)),
        memory_(point.workspace->buffer(point.space, places * point.size)) {}

  [[nodiscard]] Span place_of(std::uint64_t request) const {
    return memory_->span(request * case_.size, case_.size);
  }

  /// The Registration that suits the row's path: of `memory`, or of a mapping of `range`.
  [[nodiscard]] Registration registration_of(Span memory, Extent range) const {
    const Path path = case_.options.path;
    if (path == Path::direct || is_vendors(path)) return {storage_, memory};
    return {storage_, case_.space, range.offset, range.size};
  }

  Case case_;
  Storage storage_;
  CacheControl cache_;
  Inspector& inspector_;
  std::shared_ptr<Buffer> memory_;
};

/// The base of the `read` and `write` trials. The requests of a pass are consecutive, and cover one
/// window of the target.
class WalkingTrial : public CaseTrial {
 public:
  [[nodiscard]] std::uint64_t most_requests_per_pass() const override {
    return case_.requests_per_pass();
  }

 protected:
  WalkingTrial(const Case& point, Mode mode) : CaseTrial(point, mode, point.requests_per_pass()) {}

  void next_window(std::uint64_t requests) {
    const std::uint64_t bytes = requests * case_.size;
    window_ = {case_.target->walk(bytes, buffer_alignment), bytes};
  }
  [[nodiscard]] std::uint64_t offset_of(std::uint64_t request) const {
    return window_.offset + request * case_.size;
  }
  [[nodiscard]] Span window_memory() const { return memory_->span(0, window_.size); }

  Extent window_;
};

}  // namespace sluice::bench
