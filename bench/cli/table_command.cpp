#include <cstdio>
#include <cstdlib>
#include <new>

#include "cli/commands.hpp"
#include "harness/interrupt.hpp"
#include "harness/result_reader.hpp"
#include "harness/table.hpp"

namespace sluice::bench {

ExitCode run_table(const std::vector<std::string>& files) {
  exit_at_interrupts();
  // Freeing JSON takes memory too, so std::bad_alloc could end in an abort.
  std::set_new_handler([] {
    std::fputs("sluice: out of memory: these results are too large\n", stderr);
    std::_Exit(bad_usage);
  });
  SavedRuns runs;
  for (const std::string& file : files) runs.add(file, files.size() > 1 ? file : "");
  std::fputs(result_table(runs.results, runs.targets).c_str(), stdout);
  return done;
}

}  // namespace sluice::bench
