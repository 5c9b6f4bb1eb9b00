#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <functional>
#include <string_view>
#include <vector>

#include "base/container.hpp"
#include "harness/bench_target.hpp"
#include "harness/row.hpp"
#include "suites/sweep.hpp"
#include "suites/workspace.hpp"

namespace sluice::bench {

/// One point of the sweep, before a suite adds its own axes.
struct Case {
  BenchTarget* target;
  std::uint64_t target_index;
  Space space;
  Cache cache;
  std::uint64_t size;
  Options options;
  Workspace* workspace;

  /// A non-empty `path` replaces the case's own path, for a baseline such as "pread".
  [[nodiscard]] RowName name(std::string_view suite, std::string_view path = {}) const;
  /// Adds the part `registration` to `name`, where it is needed to tell rows apart.
  [[nodiscard]] RowName with_registration(const RowName& name,
                                          RegistrationMode registration_mode) const;
  /// The key for `Row::group`. Warm reads run first, then cold reads, then writes, because each
  /// kind leaves the page cache unfit for the kind before it.
  [[nodiscard]] std::vector<std::uint64_t> group(Direction direction) const;
  [[nodiscard]] bool has_default_settings() const;
  [[nodiscard]] bool is_managed() const;
  /// Whether the target is a directory, in which a row can create its own files.
  [[nodiscard]] bool has_directory() const {
    return target->is_scratch() && !target->is_controller() && target->members().empty();
  }
  /// Why the case's path is unavailable in `direction`; for suites that both read and write.
  [[nodiscard]] std::optional<std::string> why_unavailable(Direction direction) const;
  /// Whether holding a Registration of the file would serve the case's reads.
  [[nodiscard]] bool can_map_file() const;
  /// A pass holds many small requests. Each has its own destination, so that all can be checked.
  [[nodiscard]] std::uint64_t requests_per_pass() const;
};

inline std::uint64_t large_size() {
  constexpr std::uint64_t usual = 256 * detail::mib;
  // A row may hold two such buffers, while a warm file takes half of a container's memory.
  const auto& limit = detail::container_limits().memory_bytes;
  return limit ? std::min(usual, std::bit_floor(*limit / 8)) : usual;
}
inline constexpr std::uint64_t small_size = 4 * detail::kib;

/// What `--threads` and `--depth` mean to a suite.
enum class Callers {
  one,      ///< one request at a time; both tune that request
  threads,  ///< `threads` is how many issue requests
  depth,    ///< `depth` is how many requests are in flight
  ring,     ///< `depth` and `piece` shape a ring of tiles, on every path
};

/// A suite's defaults.
struct Axes {
  Direction direction = Direction::read;
  std::vector<Cache> caches;
  /// Zero for a suite whose requests have sizes of their own.
  std::uint64_t size = large_size();
  Callers callers = Callers::one;
};

/// Turns a sweep into rows, and records why the other combinations cannot run.
class Plan {
 public:
  Plan(const Sweep& sweep, std::vector<BenchTarget>& targets) : sweep_(sweep), targets_(targets) {}

  [[nodiscard]] const Sweep& sweep() const { return sweep_; }
  [[nodiscard]] std::vector<BenchTarget>& targets() { return targets_; }
  [[nodiscard]] Workspace& workspace() { return workspace_; }

  /// The requested spaces that this machine has. The others are recorded as unavailable for
  /// `suite`.
  [[nodiscard]] std::vector<Space> usable_spaces(std::string_view suite);
  /// The request sizes that the user asked for. The default is `usual`, capped at the size of the
  /// smallest target.
  [[nodiscard]] std::vector<std::uint64_t> sizes(std::uint64_t usual) const;
  [[nodiscard]] std::vector<unsigned> depths_or(unsigned usual) const;
  /// Whether the request fits in the target. If not, the case is recorded as unavailable.
  [[nodiscard]] bool fits_target(std::string_view suite, const Case& point);
  /// Visits every case that can run, and records the others as unavailable.
  void for_each_case(std::string_view suite, const Axes& axes,
                     const std::function<void(const Case&)>& visit);

  void add(Row row);
  void leave_out(RowName name, std::string reason);

  std::vector<Row> rows;
  std::vector<Omission> unavailable;

 private:
  [[nodiscard]] std::vector<Options> settings_for(Path path, Callers callers) const;
  void visit_settings(std::string_view suite, const Axes& axes, Case point,
                      const std::function<void(const Case&)>& visit);

  const Sweep& sweep_;
  std::vector<BenchTarget>& targets_;
  Workspace workspace_;
};

/// The most bytes that one pass of small requests moves.
inline constexpr std::uint64_t pass_bytes = 64 * detail::mib;
[[nodiscard]] std::uint64_t requests_per_pass(std::uint64_t size, std::uint64_t room);

}  // namespace sluice::bench
