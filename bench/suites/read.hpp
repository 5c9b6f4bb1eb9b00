#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "suites/plan.hpp"

namespace sluice::bench {

struct ReadCase {
  Case point;
  Holding holding = Holding::each;
  std::optional<Residency> residency{};
  /// Times everything from opening the file, with nothing set up.
  bool first_call = false;
};

/// The request under test: `sluice::read`, except where the benchmark itself is being tested.
using Reader = std::function<Receipt(Span, const Storage&, std::uint64_t offset, const Options&)>;

[[nodiscard]] std::unique_ptr<Trial> start_read_trial(const ReadCase& read_case, Reader reader);

}  // namespace sluice::bench
