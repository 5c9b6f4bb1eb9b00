#pragma once

#include <cstdint>
#include <cstdlib>
#include <iterator>
#include <random>
#include <string>

// Random numbers for the seeded tests, which ci/soak runs for longer and with other seeds.
namespace sluice::test {

inline std::uint64_t setting(const char* name, std::uint64_t usual) {
  const char* text = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): nothing sets any
  return text != nullptr ? std::stoull(text) : usual;
}

inline std::uint64_t soak_seed() { return setting("SLUICE_SOAK_SEED", 1); }
inline std::uint64_t soak_operations() { return setting("SLUICE_SOAK_OPERATIONS", 6000); }

class Rng {
 public:
  /// Each `stream` gives a different sequence for the same seed.
  explicit Rng(std::uint64_t stream = 0) : engine_(soak_seed() << 16 | stream) {}

  std::uint64_t any() { return engine_(); }
  std::uint64_t below(std::uint64_t bound) { return any() % bound; }
  bool one_in(std::uint64_t count) { return below(count) == 0; }
  /// Returns a number of any order of magnitude, which is often next to a power of two.
  std::uint64_t awkward() {
    const std::uint64_t power = std::uint64_t{1} << below(64);
    return one_in(2) ? below(power) : power + below(3) - 1;
  }
  template <class Choices>
  const auto& among(const Choices& choices) {
    return choices[below(std::size(choices))];
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace sluice::test
