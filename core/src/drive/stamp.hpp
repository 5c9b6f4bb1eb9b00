#pragma once

#include <cstdint>
#include <ctime>

namespace sluice::detail {

/// Stands for the state of some files at one moment, in one word.
struct Stamp {
  /// That of a file which changed so lately that its next change may get the same time.
  static constexpr std::uint64_t too_recent = 0;

  /// That of storage which nobody can truncate.
  std::uint64_t word = 1;

  /// Linux dates changes by this clock, which moves every few milliseconds.
  [[nodiscard]] static std::int64_t clock_nanoseconds() {
    timespec now{};
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    return nanoseconds(now);
  }

  /// Some file systems count hundredths of a second. Lustre counts seconds, and FAT every other.
  static constexpr std::int64_t usual_grain = 10'000'000;

  /// `now` was read from that clock before the status was taken.
  [[nodiscard]] static Stamp of(timespec changed, std::uint64_t size, std::int64_t now) {
    const std::int64_t grain = changed.tv_nsec == 0 ? 2'000'000'000 : usual_grain;
    // A time far ahead is that of a server with another clock, and would be recent for too long.
    const std::int64_t age = now - nanoseconds(changed);
    if (age <= grain && age >= -2 * grain) return {too_recent};
    return Stamp{static_cast<std::uint64_t>(nanoseconds(changed))}.with({size + 1});
  }

  /// For both together.
  [[nodiscard]] Stamp with(Stamp other) const {
    if (word == too_recent || other.word == too_recent) return {too_recent};
    return {(word * 0x9e3779b97f4a7c15 + other.word) * 2 + 1};
  }

  /// Whether nothing has changed between this and a `later` one.
  [[nodiscard]] bool vouches_for(Stamp later) const {
    return word != too_recent && word == later.word;
  }

 private:
  static std::int64_t nanoseconds(timespec time) {
    return static_cast<std::int64_t>(static_cast<std::uint64_t>(time.tv_sec) * 1'000'000'000 +
                                     static_cast<std::uint64_t>(time.tv_nsec));
  }
};

}  // namespace sluice::detail
