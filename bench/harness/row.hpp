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

/// `SUITE/key:value/...`, kept in parts because each is also a key of the row.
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

/// Figures by their key in the result file.
using Figures = std::map<std::string, double>;

/// What the runner saw of one pass.
struct Pass {
  /// With the bytes of its receipt, which for a compressed array are fewer.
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

/// A row being measured, in passes of some requests each. Only `run` is timed.
/// An `unavailable` error from anywhere in it leaves the row out; any other fails the row.
class Trial {
 public:
  Trial() = default;
  Trial(const Trial&) = delete;
  Trial& operator=(const Trial&) = delete;
  virtual ~Trial() = default;

  [[nodiscard]] virtual std::uint64_t most_requests_per_pass() const = 0;
  /// A pass is a multiple of this, so that it has the batch or the depth that its row names.
  [[nodiscard]] virtual std::uint64_t request_granule() const { return 1; }
  /// For a row that moves no stored bytes in its timed part: the route that its check took.
  [[nodiscard]] virtual std::optional<Route> checked_route() const { return std::nullopt; }
  /// `size` is that in the row's name.
  [[nodiscard]] virtual std::uint64_t bytes_per_request(std::uint64_t size) const { return size; }
  /// For a request that takes several passes, once one has been prepared: whether more are to come.
  /// `bytes_per_request` is then that of the pass.
  [[nodiscard]] virtual bool is_amid_a_request() const { return false; }
  /// Poisons the destination, and puts the caches into the row's state.
  virtual void prepare(std::uint64_t requests) = 0;
  virtual Receipt run(std::uint64_t requests) = 0;
  /// Throws unless every byte of the pass is right.
  virtual void check(const Pass& pass) = 0;
  /// Figures of the trial's own, over the passes since the last call.
  virtual Figures take_figures() { return {}; }
};

struct Row {
  RowName name;
  /// Rows of one group are compared with each other, so they run next to each other in time.
  /// Groups run in order.
  std::vector<std::uint64_t> group;
  std::function<std::unique_ptr<Trial>()> start;
  /// For a row that moves no stored bytes, and so has no receipts. Empty means its path.
  std::string route_without_bytes{};
};

/// How the ranks differed in one repetition.
struct RankSpread {
  unsigned slowest = 0;
  unsigned fastest = 0;
  /// Each rank's; empty if all took the same.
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
  /// For several ranks.
  std::optional<RankSpread> spread{};
  /// If set, nothing else counts.
  std::optional<std::string> error{};
};

struct Result {
  RowName name;
  std::vector<Measurement> repetitions;
  std::string route_without_bytes{};

  /// The route that carried most of `receipt`, which is all of this row's or a part.
  [[nodiscard]] std::string route(const Receipt& receipt) const;
  /// Why a repetition failed, if one did.
  [[nodiscard]] std::optional<std::string> error() const;
  /// The sum over all repetitions.
  [[nodiscard]] Receipt receipt() const;
  /// That of a repetition whose ranks took different routes, or else of the median one.
  [[nodiscard]] std::optional<RankSpread> spread() const;
  /// That of its median rate. Nothing for one repetition, unless a result file has told it.
  [[nodiscard]] std::optional<double> noise_percent() const;
  /// One figure of every repetition that has it.
  [[nodiscard]] std::vector<double> values(const std::string& figure) const;
};

/// A combination that was left out.
struct Omission {
  RowName name;
  std::string reason;
};

struct Results {
  std::vector<Result> rows;
  std::vector<Omission> unavailable;
  /// For each run during which other programs kept the CPUs busy: how much.
  std::vector<std::string> disturbances;
  bool was_cut_short = false;
};

}  // namespace sluice::bench
