#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "suites/plan.hpp"

namespace sluice::bench {

struct ReadCase {
  Case point;
  RegistrationMode registration_mode = RegistrationMode::each;
  std::optional<Residency> residency{};
  /// If true, the time includes opening the file and setting up the library's resources.
  bool first_call = false;
};

/// The call under test. It is `sluice::read`, except in tests of the benchmark itself.
using Reader = std::function<Receipt(Span, const Storage&, std::uint64_t offset, const Options&)>;

[[nodiscard]] std::unique_ptr<Trial> start_read_trial(const ReadCase& read_case, Reader reader);

}  // namespace sluice::bench
