#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include <sluice/receipt.hpp>

namespace sluice::bench {

/// The name of a row (see `Row`), such as `read/target:0/path:direct/size:4096`. A "part" is one
/// `key:value` parameter of the name, and the first part is the suite. The parts are kept
/// separately because each is also a key of the row in the result file.
class RowName {
 public:
  using Value = std::variant<std::string, std::uint64_t>;
  using Part = std::pair<std::string, Value>;

  explicit RowName(std::string_view suite) : parts_{{"suite", std::string(suite)}} {}

  [[nodiscard]] RowName with(std::string_view key, std::string_view word) const;
  [[nodiscard]] RowName with(std::string_view key, std::uint64_t number) const;

  [[nodiscard]] const std::vector<Part>& parts() const { return parts_; }
  /// Empty if the name has no such part.
  [[nodiscard]] std::string word(std::string_view key) const;
  /// 0 if the name has no such part.
  [[nodiscard]] std::uint64_t number(std::string_view key) const;
  [[nodiscard]] std::string text() const;

 private:
  std::vector<Part> parts_;
};

/// Measured values, such as "iops", by their key in the result file.
using Figures = std::map<std::string, double>;

/// What the runner observed in one pass (see `Trial`).
struct Pass {
  /// A copy whose `bytes` is the receipt's count, which is smaller for a compressed array.
  [[nodiscard]] Pass of_moved_bytes() const {
    Pass moved = *this;
    moved.bytes = receipt.bytes();
    return moved;
  }

  std::uint64_t requests = 0;
  std::uint64_t bytes = 0;
  std::uint64_t storage_read_bytes = 0;
  Receipt receipt;
};

/// The state of a row while it is measured. A measurement consists of passes. A pass calls
/// `prepare`, `run` and `check` for some number of requests, and only `run` is timed. If any method
/// throws `unavailable`, the row is skipped. Any other error fails the row.
class Trial {
 public:
  Trial() = default;
  Trial(const Trial&) = delete;
  Trial& operator=(const Trial&) = delete;
  virtual ~Trial() = default;

  [[nodiscard]] virtual std::uint64_t most_requests_per_pass() const = 0;
  /// The number of requests in a pass is a multiple of this value, so that the pass really has the
  /// batch size or the depth in the row's name.
  [[nodiscard]] virtual std::uint64_t request_granule() const { return 1; }
  /// The route of the read in `check`, for a row whose `run` moves no stored bytes.
  [[nodiscard]] virtual std::optional<Route> checked_route() const { return std::nullopt; }
  /// `size` is the size in the row's name.
  [[nodiscard]] virtual std::uint64_t bytes_per_request(std::uint64_t size) const { return size; }
  /// Whether the current request continues in another pass. Valid after `prepare`. If a request
  /// takes several passes, `bytes_per_request` returns the bytes of the current pass.
  [[nodiscard]] virtual bool has_more_passes() const { return false; }
  /// Poisons the destination (fills it with wrong bytes), and puts the caches into the state that
  /// the row names.
  virtual void prepare(std::uint64_t requests) = 0;
  virtual Receipt run(std::uint64_t requests) = 0;
  /// Throws unless every byte of the pass is right.
  virtual void check(const Pass& pass) = 0;
  /// The trial's own figures, over the passes since the last call.
  virtual Figures take_figures() { return {}; }
};

/// One benchmark case: a suite with a value for each of its parameters. The options, the messages
/// and the result file call it a "row", since it is one row of the result table.
struct Row {
  RowName name;
  /// A sort key. Rows with the same key are compared with each other, so they run close together in
  /// time. Groups run in ascending order.
  std::vector<std::uint64_t> group;
  std::function<std::unique_ptr<Trial>()> start;
  /// The route to report for a row that moves no stored bytes, and so has no receipts. If empty,
  /// the row's path is reported.
  std::string route_without_bytes{};
};

/// How the ranks differed in one repetition.
struct RankSpread {
  unsigned slowest = 0;
  unsigned fastest = 0;
  /// The route of each rank; empty if all ranks took the same route.
  std::vector<std::string> routes;
};

/// One repetition of a row.
struct Measurement {
  std::uint64_t requests = 0;
  std::uint64_t bytes = 0;
  double seconds = 0;
  double cpu_seconds = 0;
  Receipt receipt{};
  Figures figures{};
  /// Set only if there are several ranks.
  std::optional<RankSpread> spread{};
  /// Why the repetition failed. If set, the other members are meaningless.
  std::optional<std::string> error{};
};

struct Result {
  RowName name;
  std::vector<Measurement> repetitions;
  std::string route_without_bytes{};

  /// The route that carried most bytes of `receipt`, which covers one or all repetitions.
  [[nodiscard]] std::string route(const Receipt& receipt) const;
  /// Why a repetition failed, if one did.
  [[nodiscard]] std::optional<std::string> error() const;
  /// The sum of the receipts of all repetitions.
  [[nodiscard]] Receipt receipt() const;
  /// The spread of a repetition whose ranks took different routes, or else of the median
  /// repetition.
  [[nodiscard]] std::optional<RankSpread> spread() const;
  /// The uncertainty of the median rate (see `median_noise`). Empty for a single repetition, unless
  /// the value was read from a result file.
  [[nodiscard]] std::optional<double> noise_percent() const;
  /// The value of `figure` in every repetition that has it.
  [[nodiscard]] std::vector<double> values(const std::string& figure) const;
};

/// A combination of parameters that was skipped, with the reason.
struct Omission {
  RowName name;
  std::string reason;
};

struct Results {
  std::vector<Result> rows;
  std::vector<Omission> unavailable;
  /// One message per run during which other programs kept the CPUs busy, saying how busy.
  std::vector<std::string> disturbances;
  bool was_cut_short = false;
};

}  // namespace sluice::bench
