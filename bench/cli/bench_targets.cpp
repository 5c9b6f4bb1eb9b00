#include "cli/bench_targets.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "ranks/agreement.hpp"

namespace sluice::bench {
namespace {

BenchTarget open_named(const std::string& name, const BenchArguments& arguments,
                       const std::vector<Suite>& suites, ScratchFileCounts counts) {
  std::uint64_t needed = arguments.sweep.trace ? arguments.sweep.trace->extent : 0;
  for (const std::uint64_t size : arguments.sweep.sizes) needed = std::max(needed, size);
  BenchTarget target(name, arguments.file_size, needed, counts);
  if (target.is_scratch()) return target;
  const auto writer = std::ranges::find_if(suites, [&](const Suite& suite) {
    const bool only_reads =
        suite.name == "mixed" && arguments.sweep.read_shares == std::vector<std::uint64_t>{100};
    return suite.writes && !only_reads;
  });
  if (writer != suites.end() && !arguments.overwrite) {
    detail::fail(ErrorKind::invalid_argument,
                 "the {} suite would destroy what {} holds; add --overwrite, or name a directory",
                 writer->name, name);
  }
  return target;
}

}  // namespace

std::vector<std::string> target_names(const BenchArguments& arguments, const Ranks& ranks) {
  std::vector<std::string> names;
  for (const std::string& pattern : chosen_or(arguments.targets, std::array{"."}))
    names.push_back(name_for_rank(pattern, ranks.rank()));
  return names;
}

std::vector<BenchTarget> open_targets(const BenchArguments& arguments,
                                      const std::vector<Suite>& suites, Ranks& ranks) {
  const ScratchFileCounts counts{arguments.together ? target_names(arguments, ranks).size() : 1,
                                 place_among(ranks, host_name()).count};
  std::vector<BenchTarget> targets;
  ranks.each([&] {
    for (const std::string& name : target_names(arguments, ranks))
      targets.push_back(open_named(name, arguments, suites, counts));
  });

  std::vector<Place> places;
  for (const BenchTarget& target : targets) {
    // Ranks that share a target each get a slice of it. A scratch file is never shared, nor is an
    // `nvme:` drive that this rank could open.
    const bool is_own = target.is_scratch() || !target.has_page_cache();
    places.push_back(
        place_among(ranks, is_own ? std::to_string(ranks.rank()) : "/" + target.given_name()));
  }
  ranks.each([&] {
    if (arguments.together && targets.size() > 1) {
      BenchTarget striped(std::move(targets), arguments.stripe.value_or(default_stripe));
      targets.clear();
      targets.push_back(std::move(striped));
      places = {*std::max_element(places.begin(), places.end(), [](Place left, Place right) {
        return left.count < right.count;
      })};
    }
    for (std::size_t i = 0; i < targets.size(); ++i) {
      if (places[i].count > 1) targets[i].keep_part(places[i].index, places[i].count);
    }
  });
  return targets;
}

}  // namespace sluice::bench
