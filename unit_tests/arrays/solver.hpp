#pragma once

#include "arrays/mock_view.hpp"
#include "base/fail.hpp"

namespace sluice::test {

inline std::string file_of_step(const Scratch& scratch, std::uint64_t step) {
  return scratch.path(fmt::format("run/step-{:010}.h5", step));
}

/// A mock solver with two arrays, whose values encode the step.
struct Solver {
  explicit Solver(const Scratch& scratch, Space space = Space::host,
                  const CheckpointOptions& options = {})
      : u(space, ValueType::float64, {20, 30, 40}, MockView::by_columns(3), 2),
        flags(Space::host, ValueType::boolean, {77}, {0}),
        checkpoint(scratch.path("run"), options) {
    checkpoint.add("u", u.span());
    checkpoint.add("mesh/flags", flags.span());
  }

  void compute(unsigned step) const {
    for (const MockView* view : {&u, &flags}) view->fill(random_bytes(view->bytes(), step));
  }
  void save(unsigned step) {
    compute(step);
    checkpoint.save({}, step);
  }
  void save_and_wait(const std::vector<unsigned>& steps) {
    for (const unsigned step : steps) save(step);
    (void)checkpoint.wait();
  }
  void expect_restored(unsigned step) {
    compute(999'999);
    EXPECT_EQ(checkpoint.restore({}), step);
    for (const MockView* view : {&u, &flags})
      EXPECT_TRUE(view->holds(random_bytes(view->bytes(), step)));
  }

  MockView u;
  MockView flags;
  SpanCheckpoint checkpoint;
};

/// Corrupts one value of a `Solver`'s checkpoint in place. Returns the file's new bytes.
inline Bytes flip_a_value_in(const std::string& file) {
  Bytes bytes = contents_of(file);
  bytes[bytes.size() / 2] ^= 1;
  put_file(file, bytes);
  return bytes;
}

}  // namespace sluice::test
