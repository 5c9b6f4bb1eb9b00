// The `mapping` suite: the cost of creating and destroying a Registration. A request without a
// Registration pays this cost each time.

#include <optional>

#include <sluice/transfer.hpp>

#include "storage/storage_state.hpp"
#include "suites/case_trial.hpp"
#include "suites/suites.hpp"

namespace sluice::bench {
namespace {

/// Each request destroys one Registration and creates the next. The check reads through the last
/// one.
class MappingTrial : public CaseTrial {
 public:
  explicit MappingTrial(const Case& point)
      : CaseTrial(point, Mode::read, 1), range_{0, point.size} {
    // Touch the memory first, so that its page faults are not timed.
    prepare(1);
    run(1);
  }

  /// A pass has many requests at any size, since the read that checks it can take as long as a
  /// hundred registrations.
  [[nodiscard]] std::uint64_t most_requests_per_pass() const override { return 512; }

  void prepare(std::uint64_t /*requests*/) final {
    cache_.set(range_);
    inspector_.fill(place_of(0), complement_of(stored_content(storage_, 0)));
  }

  Receipt run(std::uint64_t requests) final {
    for (std::uint64_t i = 0; i < requests; ++i) {
      registration_.reset();
      registration_ = registration_of(place_of(0), range_);
    }
    return {};
  }

  void check(const Pass& /*pass*/) override {
    // Check the Registration itself, since the read would also succeed without one.
    const detail::StorageResources& held = *storage_.state()->own;
    if (held.mappings.is_empty() && held.buffers.is_empty())
      detail::fail(ErrorKind::io, "the Registration holds nothing");
    route_ = read(place_of(0), storage_, 0, case_.options).route();
    inspector_.expect(place_of(0), stored_content(storage_, 0), 0);
  }

  [[nodiscard]] std::optional<Route> checked_route() const override { return route_; }

 private:
  Extent range_;
  std::optional<Route> route_;
  std::optional<Registration> registration_;
};

bool registers_something(const Case& point) {
  switch (point.options.path) {
    case Path::mapped: return point.cache == Cache::warm;
    case Path::direct: return !point.target->is_controller() || !point.target->has_page_cache();
    case Path::cufile:
    case Path::hipfile: return !detail::is_host_memory(point.space);
    default: return false;
  }
}

}  // namespace

void plan_mapping(Plan& plan) {
  plan.for_each_case("mapping", {.caches = {Cache::warm}}, [&](const Case& point) {
    if (!registers_something(point)) return;
    plan.add({point.name("mapping"), point.group(Direction::read),
              [point] { return std::make_unique<MappingTrial>(point); }});
  });
}

}  // namespace sluice::bench
