#include <cstdio>

#include "cli/commands.hpp"
#include "harness/result_reader.hpp"
#include "harness/table.hpp"

namespace sluice::bench {

ExitCode run_table(const std::vector<std::string>& files) {
  SavedRuns runs;
  for (const std::string& file : files) runs.add(file);
  std::fputs(result_table(runs.results, runs.target_names).c_str(), stdout);
  return done;
}

}  // namespace sluice::bench
