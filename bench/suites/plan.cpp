#include "suites/plan.hpp"

#include <algorithm>
#include <set>

#include "base/fail.hpp"
#include "harness/size_text.hpp"
#include "memory/runtime.hpp"

namespace sluice::bench {
namespace {

constexpr std::size_t most_rows = 20'000;
constexpr std::array<std::uint64_t, 1> only_the_default{0};

void require_few_rows(std::size_t count) {
  if (count > most_rows) {
    detail::fail(ErrorKind::invalid_argument, "the sweep has more than {} rows; narrow it",
                 most_rows);
  }
}

}  // namespace

std::uint64_t requests_per_pass(std::uint64_t size, std::uint64_t room) {
  // The number of requests is bounded too, so that an interrupt never waits long.
  return std::clamp<std::uint64_t>(std::min(room, pass_bytes) / size, 1, 4096);
}

RowName Case::name(std::string_view suite, std::string_view path) const {
  RowName name = RowName(suite)
                     .with("target", target_index)
                     .with("path", path.empty() ? to_string(options.path) : path)
                     .with("space", to_string(space))
                     .with("cache", to_string(cache))
                     .with("size", size);
  if (target != nullptr && !target->members().empty())
    name = name.with("members", target->members().size()).with("stripe", target->stripe());
  if (options.threads != 0) name = name.with("threads", options.threads);
  if (options.depth != 0) name = name.with("depth", options.depth);
  if (options.piece != 0) name = name.with("piece", options.piece);
  return name;
}

RowName Case::with_registration(const RowName& name, RegistrationMode registration_mode) const {
  const bool tells = registration_mode == RegistrationMode::held || options.path == Path::mapped ||
                     is_vendors(options.path);
  return tells ? name.with("registration", to_string(registration_mode)) : name;
}

std::vector<std::uint64_t> Case::group(Direction direction) const {
  // Cold rows are bound by the drive, whose speed drifts, and are compared across spaces.
  const auto space_order = cache == Cache::cold ? 0 : static_cast<std::uint64_t>(space);
  return {target_index, static_cast<std::uint64_t>(direction), static_cast<std::uint64_t>(cache),
          space_order, size};
}

bool Case::has_default_settings() const {
  return options.threads == 0 && options.depth == 0 && options.piece == 0;
}

bool Case::is_managed() const { return detail::kind_of(space) == detail::MemoryKind::managed; }

std::optional<std::string> Case::why_unavailable(Direction direction) const {
  return target->open(direction == Direction::read ? Mode::read : Mode::update)
      .why_unavailable(options.path, space, direction);
}

bool Case::can_map_file() const {
  return (options.path == Path::mapped || options.path == Path::automatic) &&
         cache == Cache::warm && !target->is_controller();
}

std::uint64_t Case::requests_per_pass() const {
  return bench::requests_per_pass(size, target->size());
}

std::vector<Space> Plan::usable_spaces(std::string_view suite) {
  std::vector<Space> usable;
  for (const Space space : chosen_or(sweep_.spaces, all_spaces)) {
    if (auto reason = why_unavailable(space)) {
      leave_out(RowName(suite).with("space", to_string(space)), std::move(*reason));
    } else {
      usable.push_back(space);
    }
  }
  return usable;
}

std::vector<std::uint64_t> Plan::sizes(std::uint64_t usual) const {
  if (usual == 0) return {0};
  std::uint64_t size = usual;
  for (const BenchTarget& target : targets_) {
    if (target.size() > 0) size = std::min(size, target.size());
  }
  return chosen_or(sweep_.sizes, std::array{size});
}

std::vector<unsigned> Plan::depths_or(unsigned usual) const {
  std::set<unsigned> depths;
  for (const std::uint64_t depth : chosen_or(sweep_.depths, only_the_default)) {
    depths.insert(depth == 0 ? usual : static_cast<unsigned>(depth));
  }
  return {depths.begin(), depths.end()};
}

/// A path gets no rows for a setting that it does not have.
std::vector<Options> Plan::settings_for(Path path, Callers callers) const {
  const auto values = [](bool applies, const std::vector<std::uint64_t>& chosen) {
    return chosen_or(applies ? chosen : std::vector<std::uint64_t>{}, only_the_default);
  };
  const bool tunable = path != Path::naive;
  const bool is_ring = callers == Callers::ring;
  const bool tunes_request = tunable && (callers == Callers::one || is_ring);
  auto depths = values(is_ring || (tunes_request && path != Path::mapped && !is_vendors(path)),
                       sweep_.depths);
  if (callers == Callers::depth) {
    const std::vector<unsigned> in_flight = depths_or(1);
    depths.assign(in_flight.begin(), in_flight.end());
  }
  std::vector<Options> settings;
  for (const std::uint64_t threads :
       values(tunes_request || callers == Callers::threads, sweep_.threads)) {
    for (const std::uint64_t depth : depths) {
      for (const std::uint64_t piece : values(tunes_request || is_ring, sweep_.pieces)) {
        require_few_rows(settings.size() + 1);
        settings.push_back(
            {path, static_cast<unsigned>(threads), static_cast<unsigned>(depth), piece});
      }
    }
  }
  return settings;
}

bool Plan::fits_target(std::string_view suite, const Case& point) {
  if (point.size <= point.target->size()) return true;
  leave_out(point.name(suite), fmt::format("the request is larger than the target, which holds {}",
                                           size_text(point.target->size())));
  return false;
}

void Plan::visit_settings(std::string_view suite, const Axes& axes, Case point,
                          const std::function<void(const Case&)>& visit) {
  for (const std::uint64_t size : sizes(axes.size)) {
    point.size = size;
    if (!fits_target(suite, point)) continue;
    for (const Options& options : settings_for(point.options.path, axes.callers)) {
      Case tuned = point;
      tuned.options = options;
      visit(tuned);
    }
  }
}

void Plan::for_each_case(std::string_view suite, const Axes& axes,
                         const std::function<void(const Case&)>& visit) {
  const std::vector<Space> spaces = usable_spaces(suite);
  for (std::uint64_t index = 0; index < targets_.size(); ++index) {
    BenchTarget& target = targets_[index];
    const Storage storage =
        target.open(axes.direction == Direction::read ? Mode::read : Mode::update);
    std::vector<Cache> caches =
        chosen_or(sweep_.caches, target.has_page_cache() ? axes.caches : std::vector{Cache::cold});
    if (!target.has_page_cache() && std::erase(caches, Cache::warm) > 0) {
      leave_out(RowName(suite).with("target", index).with("cache", "warm"),
                "a drive that Sluice drives itself has no page cache");
    }
    for (const Space space : spaces) {
      for (const Path path : chosen_or(sweep_.paths, all_paths)) {
        if (auto reason = storage.why_unavailable(path, space, axes.direction)) {
          leave_out(RowName(suite)
                        .with("target", index)
                        .with("path", to_string(path))
                        .with("space", to_string(space)),
                    std::move(*reason));
          continue;
        }
        for (const Cache cache : caches) {
          visit_settings(suite, axes, {&target, index, space, cache, 0, {path}, &workspace_},
                         visit);
        }
      }
    }
  }
}

void Plan::add(Row row) {
  require_few_rows(rows.size() + unavailable.size() + 1);
  rows.push_back(std::move(row));
}

void Plan::leave_out(RowName name, std::string reason) {
  require_few_rows(rows.size() + unavailable.size() + 1);
  unavailable.push_back({std::move(name), std::move(reason)});
}

}  // namespace sluice::bench
