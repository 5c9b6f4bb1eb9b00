#pragma once

#include <chrono>
#include <optional>
#include <random>
#include <vector>

#include <sluice/registration.hpp>

#include "suites/case_trial.hpp"
#include "suites/latency_sample.hpp"

namespace sluice::bench {

/// The base of the `random`, `latency` and `kernel` trials. Requests go to uniformly random
/// offsets, which are new in each pass, and each request is timed separately.
class ScatteredTrial : public CaseTrial {
 public:
  /// The default number of requests per pass: few enough to keep the row's cache state, and enough
  /// to sustain its depth.
  [[nodiscard]] static std::uint64_t usual_places(const Case& point);

  [[nodiscard]] std::uint64_t most_requests_per_pass() const final { return places_; }
  void prepare(std::uint64_t requests) override;
  void check(const Pass& pass) override;
  Figures take_figures() override;

 protected:
  using Clock = std::chrono::steady_clock;

  /// With `holds_file`, the held Registration is a mapping of the file, whatever the path. A pass
  /// of writes may cover at most half of the target.
  ScatteredTrial(const Case& point, RegistrationMode registration_mode, std::uint64_t places,
                 bool holds_file = false, Direction direction = Direction::read);
  /// The constructor of the most derived class must call this last.
  void warm_up();
  /// Makes one blocking read through the library.
  Receipt read_one(std::uint64_t request) const;
  [[nodiscard]] const Registration& registration() const { return registration_.value(); }
  /// The bytes that the buffer should hold after this pass.
  [[nodiscard]] Content expected() const;
  virtual void check_bytes(const Pass& pass);

  /// The offset and the latency of each request of this pass.
  std::vector<std::uint64_t> offsets_;
  std::vector<Clock::duration> latencies_;

 private:
  std::uint64_t places_;
  bool writes_;
  /// The buffer's initial bytes: poison for reads, and the data for writes.
  Content filling_;
  std::optional<Registration> registration_;
  std::mt19937_64 random_;
  LatencySample sample_;
};

/// The registration modes to measure for a case.
[[nodiscard]] std::vector<RegistrationMode> scattered_registration_modes(const Sweep& sweep,
                                                                         const Case& point);

}  // namespace sluice::bench
