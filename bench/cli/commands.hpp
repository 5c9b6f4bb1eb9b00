#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <sluice/array_file.hpp>
#include <sluice/options.hpp>
#include <sluice/space.hpp>

#include "harness/result_file.hpp"
#include "ranks/placement.hpp"
#include "runner/runner.hpp"
#include "suites/suites.hpp"

// The program's commands, after parsing. Each returns its exit code, or throws.
namespace sluice::bench {

enum ExitCode { done = 0, failed = 1, bad_usage = 2, unavailable = 3 };

/// For `sluice read` and `sluice write`.
struct MoveArguments {
  std::string target;
  /// The output file of `read`, or the input file of `write`.
  std::string file;
  std::uint64_t offset = 0;
  std::optional<std::uint64_t> size;
  std::optional<std::string> array;
  OpenOptions opening;
  Path path = Path::automatic;
  Space space = Space::host;
  bool verify = false;
  bool overwrite = false;
  bool json = false;
};

struct BenchArguments {
  std::vector<std::string> targets;
  std::vector<Suite> suites;
  Sweep sweep;
  Schedule schedule;
  /// Timed seconds per repetition of a row. By default, a fixed total is divided among the rows.
  std::optional<double> duration;
  std::optional<std::uint64_t> file_size;
  bool together = false;
  std::optional<std::uint64_t> stripe;
  PlacementOptions placement;
  /// Seconds that a rank waits for another.
  double rank_timeout = 600;
  std::string filter;
  std::string out;
  ResultStyle style;
  bool overwrite = false;
  bool list = false;
  bool print_json = false;
  /// The command line, quoted for a shell.
  std::string command_line;
  /// The options as JSON. The result file stores them for `--like`.
  std::string options_json;
};

struct DoctorArguments {
  std::optional<std::string> target;
  /// The file to save the PCIe tree in; empty if it is not saved.
  std::string record;
  bool json = false;
};

ExitCode run_read(const MoveArguments& arguments);
ExitCode run_write(const MoveArguments& arguments);
ExitCode run_bench(const BenchArguments& arguments);
ExitCode run_table(const std::vector<std::string>& files);
ExitCode run_identify(const std::string& target, bool json);
ExitCode run_inspect(const MoveArguments& arguments);
ExitCode run_doctor(const DoctorArguments& arguments);
/// An empty target is the current directory.
ExitCode run_check(const std::string& target, const std::string& out);
/// `to` is vfio, sluice or nvme.
ExitCode run_bind(const std::string& address, const std::string& to);

/// Parses the command line, and runs the command that it names.
ExitCode run_command_line(int count, char** words);

}  // namespace sluice::bench
