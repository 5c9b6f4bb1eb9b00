#pragma once

#include <array>
#include <string_view>

#include "suites/plan.hpp"

namespace sluice::bench {

void plan_ceiling(Plan& plan);
void plan_read(Plan& plan);
void plan_write(Plan& plan);
void plan_segments(Plan& plan);
void plan_arrays(Plan& plan);
void plan_checkpoint(Plan& plan);
void plan_load(Plan& plan);
void plan_random(Plan& plan);
void plan_latency(Plan& plan);
void plan_mixed(Plan& plan);
void plan_replay(Plan& plan);
void plan_mapping(Plan& plan);
void plan_kernel(Plan& plan);
void plan_cache(Plan& plan);
void plan_pipeline(Plan& plan);
void plan_graph(Plan& plan);
void plan_engine(Plan& plan);

struct Suite {
  std::string_view name;
  void (*plan)(Plan&);
  bool runs_by_default = false;
  bool writes = false;
  /// Whether the suite's timed part moves stored bytes, and so has a route.
  bool has_receipts = true;
  /// Whether a plain copy of the same size (the `ceiling` suite) is an upper bound for its rates.
  bool has_ceiling = true;

  bool operator==(const Suite& other) const { return name == other.name; }
};

constexpr std::string_view to_string(const Suite& suite) { return suite.name; }

/// `ceiling` comes last, because it plans its rows from those of the other suites.
inline constexpr std::array all_suites{
    Suite{.name = "read", .plan = plan_read, .runs_by_default = true},
    Suite{.name = "write", .plan = plan_write, .writes = true},
    Suite{.name = "segments", .plan = plan_segments},
    Suite{.name = "arrays", .plan = plan_arrays},
    Suite{.name = "checkpoint", .plan = plan_checkpoint},
    Suite{.name = "load", .plan = plan_load},
    Suite{.name = "random", .plan = plan_random},
    Suite{.name = "latency", .plan = plan_latency},
    Suite{.name = "mixed", .plan = plan_mixed, .writes = true},
    Suite{.name = "replay", .plan = plan_replay, .has_ceiling = false},
    Suite{.name = "engine", .plan = plan_engine, .has_receipts = false},
    Suite{.name = "mapping", .plan = plan_mapping, .has_receipts = false, .has_ceiling = false},
    Suite{.name = "kernel", .plan = plan_kernel},
    Suite{.name = "cache", .plan = plan_cache, .has_ceiling = false},
    Suite{.name = "pipeline", .plan = plan_pipeline, .writes = true, .has_ceiling = false},
    Suite{.name = "graph", .plan = plan_graph, .writes = true, .has_ceiling = false},
    Suite{.name = "ceiling", .plan = plan_ceiling, .runs_by_default = true, .has_receipts = false}};

}  // namespace sluice::bench
