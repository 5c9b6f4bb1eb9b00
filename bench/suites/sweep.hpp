#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include <sluice/options.hpp>
#include <sluice/space.hpp>

#include "harness/distribution.hpp"
#include "workload/workload.hpp"

// The parameter values that the user asked to measure.
namespace sluice::bench {

enum class Cache { warm, cold };
inline constexpr std::array all_caches{Cache::warm, Cache::cold};
constexpr std::string_view to_string(Cache cache) { return cache == Cache::warm ? "warm" : "cold"; }

/// `each`: every request maps and pins for itself. `held`: one Registration is held for the whole
/// row.
enum class RegistrationMode { each, held };
inline constexpr std::array all_registration_modes{RegistrationMode::each, RegistrationMode::held};
constexpr std::string_view to_string(RegistrationMode registration_mode) {
  return registration_mode == RegistrationMode::each ? "each" : "held";
}

/// Where managed memory is before a request; `fresh` memory has never been touched.
enum class Residency { device, host, fresh };
inline constexpr std::array all_residencies{Residency::device, Residency::host, Residency::fresh};
constexpr std::string_view to_string(Residency residency) {
  return residency == Residency::device ? "device"
         : residency == Residency::host ? "host"
                                        : "fresh";
}

enum class Sync { none, data };
inline constexpr std::array all_syncs{Sync::none, Sync::data};
constexpr std::string_view to_string(Sync sync) { return sync == Sync::none ? "none" : "data"; }

/// `flat`: a replay makes each call as soon as it can. `recorded`: it makes each call at its
/// recorded time.
enum class Pace { flat, recorded };
inline constexpr std::array all_paces{Pace::flat, Pace::recorded};
constexpr std::string_view to_string(Pace pace) { return pace == Pace::flat ? "flat" : "recorded"; }

inline constexpr std::uint64_t usual_read_share = 70;

/// An empty list leaves the choice to each suite. In `threads`, `depths`, `pieces`, `teams` and
/// `batches`, 0 means Sluice's default.
struct Sweep {
  std::vector<Path> paths;
  std::vector<Space> spaces;
  std::vector<std::uint64_t> sizes;
  std::vector<Cache> caches;
  std::vector<RegistrationMode> registration_modes;
  std::vector<Residency> residencies;
  std::vector<Sync> syncs;
  std::vector<std::uint64_t> threads;
  std::vector<std::uint64_t> depths;
  std::vector<std::uint64_t> pieces;
  std::vector<std::uint64_t> teams;
  std::vector<std::uint64_t> batches;
  std::vector<std::uint64_t> segments;
  std::vector<std::uint64_t> capacities;
  std::vector<std::uint64_t> read_shares;
  std::vector<Distribution> distributions;
  std::vector<std::uint64_t> alignments;
  std::vector<Pace> paces;
  /// For the `replay` suite.
  std::shared_ptr<const Workload> trace;
  std::uint64_t seed = 1;
  /// Whether `--suite` names `ceiling`. If not, a ceiling is measured only for rows that it bounds.
  bool ceiling_named = false;
};

template <class Value, class Fallback>
std::vector<Value> chosen_or(const std::vector<Value>& chosen, const Fallback& fallback) {
  return chosen.empty() ? std::vector<Value>(std::begin(fallback), std::end(fallback)) : chosen;
}

}  // namespace sluice::bench
