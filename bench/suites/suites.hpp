#pragma once

#include <array>
#include <string_view>

#include "suites/plan.hpp"

namespace sluice::bench {

void plan_ceiling(Plan& plan);
void plan_read(Plan& plan);
void plan_write(Plan& plan);
void plan_random(Plan& plan);
void plan_latency(Plan& plan);
void plan_mapping(Plan& plan);
void plan_kernel(Plan& plan);
void plan_pipeline(Plan& plan);
void plan_engine(Plan& plan);

struct Suite {
  std::string_view name;
  void (*plan)(Plan&);
  bool runs_by_default;
  bool writes;

  bool operator==(const Suite& other) const { return name == other.name; }
};

constexpr std::string_view to_string(const Suite& suite) { return suite.name; }

/// `ceiling` comes last, because it looks at the rows that it is to bound.
inline constexpr std::array all_suites{
    Suite{"read", plan_read, true, false},      Suite{"write", plan_write, false, true},
    Suite{"random", plan_random, false, false}, Suite{"latency", plan_latency, false, false},
    Suite{"engine", plan_engine, false, false}, Suite{"mapping", plan_mapping, false, false},
    Suite{"kernel", plan_kernel, false, false}, Suite{"pipeline", plan_pipeline, false, true},
    Suite{"ceiling", plan_ceiling, true, false}};

}  // namespace sluice::bench
