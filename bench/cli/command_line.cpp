// The `sluice` program's only use of CLI11. Sluice parses numbers itself, because CLI11 reads 010
// as 8, and -1 as a very large size.

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cmath>
#include <filesystem>
#include <functional>
#include <limits>

#include <sluice/trace.hpp>

#include "base/names.hpp"
#include "cli/commands.hpp"
#include "cli/experiment.hpp"
#include "harness/size_text.hpp"
#include "trace/trace_file.hpp"

namespace sluice::bench {
namespace {

using Take = std::function<void(const std::string&)>;

CLI::Option* add_value(CLI::App& command, const std::string& flag, const std::string& form,
                       const std::string& help, const Take& take) {
  return command.add_option_function<std::string>(flag, take, help)->type_name(form);
}

/// Adds a list option. It accepts "a,b" and repeats of the flag, and never consumes the word after
/// its value.
void add_list(CLI::App& command, const std::string& flag, const std::string& form,
              const std::string& help, const Take& take) {
  const auto take_all = [flag, take](const std::vector<std::string>& lists) {
    for (const std::string& list : lists) {
      bool any = false;
      for (std::string item : CLI::detail::split(list, ',')) {
        if (CLI::detail::trim(item).empty()) continue;
        take(item);
        any = true;
      }
      if (!any) detail::fail(ErrorKind::invalid_argument, "{} needs a value", flag);
    }
  };
  command.add_option_function<std::vector<std::string>>(flag, take_all, help)
      ->allow_extra_args(false)
      ->type_name(form);
}

template <class Value>
void add_once(std::vector<Value>& values, const Value& value) {
  if (std::find(values.begin(), values.end(), value) == values.end()) values.push_back(value);
}

template <class Values>
std::string names_of(const Values& values) {
  std::string text;
  for (const auto& value : values) text.append(text.empty() ? "" : ", ").append(to_string(value));
  return text;
}

template <class Value, class Values>
void add_names(CLI::App& command, const std::string& what, std::vector<Value>& chosen,
               const Values& all, const std::string& help) {
  add_list(command, "--" + what, "NAME,..", names_of(all) + help,
           [what, &chosen, &all](const std::string& name) {
             add_once(chosen, detail::parse_name(what, name, all));
           });
}

double parse_seconds(const std::string& flag, const std::string& text) {
  constexpr double longest = 86'400;
  char* end = nullptr;
  const double seconds = std::strtod(text.c_str(), &end);
  const std::string_view rest = end;
  if (end != text.c_str() && (rest.empty() || rest == "s") && seconds >= 0 && seconds <= longest) {
    return seconds;
  }
  detail::fail(ErrorKind::invalid_argument, "{}: '{}' is not a number of seconds up to {}", flag,
               text, longest);
}

std::string without_percent(const std::string& text) {
  return text.substr(0, text.size() - (text.ends_with('%') ? 1 : 0));
}

double parse_precision(const std::string& text) {
  const std::string number = without_percent(text);
  char* end = nullptr;
  const double percent = std::strtod(number.c_str(), &end);
  if (*end == '\0' && percent > 0 && percent <= 100) return percent;
  detail::fail(ErrorKind::invalid_argument,
               "--precision: '{}' is not a percentage above 0 and up to 100", text);
}

double parse_duration(const std::string& flag, const std::string& text) {
  const double seconds = parse_seconds(flag, text);
  if (seconds == 0) detail::fail(ErrorKind::invalid_argument, "{} must be above 0", flag);
  return seconds;
}

void add_move_options(CLI::App& command, MoveArguments& move) {
  command
      .add_option("TARGET", move.target,
                  "A file, a block device, nvme:ADDRESS[/NSID] or emulated:FILE")
      ->required();
  add_value(command, "--offset", "SIZE", "Where in the target to start (default 0)",
            [&](const std::string& text) { move.offset = parse_size("--offset", text); });
  add_value(command, "--path", "NAME", names_of(all_paths) + " (default auto)",
            [&](const std::string& name) { move.path = parse_path(name); });
  add_value(command, "--space", "NAME", names_of(all_spaces) + " (default host)",
            [&](const std::string& name) { move.space = parse_space(name); });
  command.add_flag("--json", move.json, "Print the receipt as JSON");
}

void add_open_options(CLI::App& command, OpenOptions& opening) {
  command.add_flag("--raw", opening.raw,
                   "Take a packed netCDF variable's numbers as they are stored");
  command.add_flag("--outside-sources", opening.outside_sources,
                   "Let a virtual dataset take values from outside its file's folder");
}

CLI::App& add_read(CLI::App& program, MoveArguments& move) {
  CLI::App& command =
      *program.add_subcommand("read", "Copy a target's bytes, through a space, to a file");
  add_move_options(command, move);
  command.add_option("--output", move.file, "Replaced once all is read")
      ->type_name("FILE")
      ->required();
  add_value(command, "--size", "SIZE", "How much to read (default: the rest of the target)",
            [&](const std::string& text) { move.size = parse_size("--size", text); });
  add_value(command, "--array", "NAME",
            "The values of this array of an HDF5, .npy or safetensors file, row-major",
            [&](const std::string& name) { move.array = name; })
      ->excludes("--offset", "--size");
  add_open_options(command, move.opening);
  return command;
}

CLI::App& add_write(CLI::App& program, MoveArguments& move) {
  CLI::App& command =
      *program.add_subcommand("write", "Copy a file, through a space, into a target");
  add_move_options(command, move);
  command.add_option("--input", move.file, "The bytes to write")->type_name("FILE")->required();
  command.add_flag("--verify", move.verify, "Read the bytes back and compare them");
  command.add_flag("--overwrite", move.overwrite,
                   "Allow writing to a block device or a controller");
  return command;
}

CLI::App& add_doctor(CLI::App& program, DoctorArguments& doctor) {
  CLI::App& command =
      *program.add_subcommand("doctor", "Explain which paths work on this machine, and why not");
  add_value(command, "TARGET", "TEXT",
            "A file, a block device, a controller, or a directory (default: this one); only read",
            [&](const std::string& name) { doctor.target = name; });
  command.add_flag("--json", doctor.json, "Print it as JSON");
  command.add_option("--record", doctor.record, "Also save the PCIe tree, as hwloc's XML")
      ->type_name("FILE");
  return command;
}

void add_sweep_options(CLI::App& command, Sweep& sweep) {
  add_names(command, "path", sweep.paths, all_paths, " (default: all)");
  add_names(command, "space", sweep.spaces, all_spaces, " (default: all)");
  add_names(command, "cache", sweep.caches, all_caches, ": the page cache before each pass");
  add_names(command, "registration", sweep.registration_modes, all_registration_modes,
            ": who pays for mapping and pinning");
  add_names(command, "residency", sweep.residencies, all_residencies,
            ": where managed memory starts");
  add_names(command, "sync", sweep.syncs, all_syncs,
            ": whether a write's time includes making it durable");
  add_list(command, "--size", "SIZE,..|MIN:MAX",
           "Bytes in one request (default 256M; 4k for random and latency)",
           [&](const std::string& text) {
             for (const auto size : parse_sweep("--size", text)) add_once(sweep.sizes, size);
           });
  const auto add_setting = [&](const std::string& flag, const std::string& help,
                               std::vector<std::uint64_t>& values, std::uint64_t least,
                               std::uint64_t most) {
    add_list(command, flag, "N,..", help + "; 'default' is Sluice's choice",
             [flag, &values, least, most](const std::string& text) {
               if (text == "default") return add_once<std::uint64_t>(values, 0);
               for (const auto value : parse_sweep(flag, text)) {
                 add_once(values, parse_count(flag, std::to_string(value), least, most));
               }
             });
  };
  add_setting("--threads", "Threads for one request, or that issue them (random)", sweep.threads, 1,
              max_threads);
  add_setting("--depth",
              "Pieces under way for each thread, or requests in flight (latency, engine, kernel)",
              sweep.depths, 1, max_depth);
  add_setting("--teams", "Teams of the kernel suite", sweep.teams, 1, 65536);
  add_setting("--batch", "Reads in one call, for the batch rows of random", sweep.batches, 1,
              max_batch);
  add_list(command, "--segment", "SIZE,..|MIN:MAX",
           "Bytes in one segment, or one tensor of the load suite", [&](const std::string& text) {
             for (const auto size : parse_sweep("--segment", text)) add_once(sweep.segments, size);
           });
  add_list(command, "--capacity", "SIZE,..|MIN:MAX",
           "Bytes of the cache, in the cache and graph suites", [&](const std::string& text) {
             for (const auto size : parse_sweep("--capacity", text))
               add_once(sweep.capacities, size);
           });
  add_list(command, "--read-share", "PERCENT,..", "Of the mixed suite's requests (default 70)",
           [&](const std::string& text) {
             add_once(sweep.read_shares,
                      parse_count("--read-share", without_percent(text), 0, 100));
           });
  add_list(
      command, "--distribution", "NAME,..",
      "uniform, zipf:S or sequential, for the mixed and cache suites",
      [&](const std::string& text) { add_once(sweep.distributions, Distribution::parse(text)); });
  add_list(command, "--alignment", "SIZE,..|MIN:MAX",
           "Of the mixed suite's offsets (default: a request's size)",
           [&](const std::string& text) {
             for (const auto size : parse_sweep("--alignment", text))
               add_once(sweep.alignments, size);
           });
  add_names(command, "pace", sweep.paces, all_paces,
            ": whether a replay keeps the trace's times (default flat)");
  add_setting("--piece", "What a large request is cut into, or a cache's line", sweep.pieces,
              min_piece, max_piece);
  add_value(
      command, "--seed", "N", "Decides the scratch file's bytes", [&](const std::string& text) {
        sweep.seed = parse_count("--seed", text, 0, std::numeric_limits<std::uint64_t>::max());
      });
}

/// Adds Google Benchmark's flags. Sluice implements them, because it writes the results itself.
void add_google_options(CLI::App& bench_command, BenchArguments& bench) {
  CLI::App& command = *bench_command.add_option_group("Google Benchmark");
  command
      .add_option("--benchmark_filter", bench.filter, "Only rows that match; a leading - inverts")
      ->type_name("REGEX");
  command.add_flag("--benchmark_enable_random_interleaving", bench.schedule.interleave,
                   "Shuffle the repetitions of rows that are compared");
  command.add_flag("--benchmark_report_aggregates_only", bench.style.aggregates_only,
                   "Write only the statistics of repeated rows");
  command.add_option("--benchmark_time_unit", bench.style.time_unit, "For real_time and cpu_time")
      ->check(CLI::IsMember({"ns", "us", "ms", "s"}));
  add_value(command, "--benchmark_min_warmup_time", "SECONDS", "Unreported time before each row",
            [&](const std::string& text) {
              bench.schedule.warm_up = parse_seconds("--benchmark_min_warmup_time", text);
            });
  add_value(command, "--benchmark_format", "NAME", "What goes to standard output",
            [&](const std::string& format) { bench.print_json = format == "json"; })
      ->check(CLI::IsMember({"console", "json"}));
  add_list(command, "--benchmark_context", "KEY=VALUE,..", "Added to the result's context",
           [&](const std::string& pair) {
             const std::size_t equals = pair.find('=');
             if (equals == std::string::npos) {
               detail::fail(ErrorKind::invalid_argument,
                            "--benchmark_context: '{}' is not KEY=VALUE", pair);
             }
             bench.style.extra_context[pair.substr(0, equals)] = pair.substr(equals + 1);
           });
  command.add_option("--benchmark_out_format", "Always json")->check(CLI::IsMember({"json"}));
  command
      .add_flag(
          "--benchmark_color,--benchmark_counters_tabular,--benchmark_display_aggregates_only")
      ->description("Accepted; the table has one form");
}

void add_machine_options(CLI::App& command, BenchArguments& bench) {
  add_value(command, "--targets", "each|together",
            "One by one (the default), or as one striped storage",
            [&](const std::string& how) { bench.together = how == "together"; })
      ->transform(CLI::IsMember({"each", "together"}, CLI::ignore_case).description(""));
  add_value(command, "--stripe", "SIZE", "For --targets together (default 1M)",
            [&](const std::string& text) { bench.stripe = parse_size("--stripe", text); });
  add_value(command, "--device", "N", "Which GPU (default: by local rank)",
            [&](const std::string& text) {
              bench.placement.device = static_cast<int>(parse_count("--device", text, 0, 1023));
            });
  add_value(command, "--numa", "NODE|keep",
            "Where threads and pinned memory go (default: the GPU's node); keep leaves a "
            "launcher's binding",
            [&](const std::string& text) {
              bench.placement.keeps_binding = CLI::detail::to_lower(text) == "keep";
              if (!bench.placement.keeps_binding)
                bench.placement.numa_node = static_cast<int>(parse_count("--numa", text, 0, 1023));
            });
  add_value(command, "--rank-timeout", "SECONDS", "How long a rank waits for another (default 600)",
            [&](const std::string& text) {
              bench.rank_timeout = parse_duration("--rank-timeout", text);
            });
}

/// The files that `bench` reads before it starts.
struct BenchFiles {
  std::string experiment;
  std::string like;
  std::string trace;
};

CLI::App& add_bench(CLI::App& program, BenchArguments& bench, BenchFiles& files) {
  CLI::App& command =
      *program.add_subcommand("bench", "Compare the paths, with every byte checked");
  command.add_option(
      "TARGET", bench.targets,
      "Files, block devices, controllers, or directories for a scratch file (default: this one)");
  add_names(command, "suite", bench.suites, all_suites, " (default: ceiling and read)");
  add_sweep_options(command, bench.sweep);
  add_value(command, "--file-size", "SIZE", "Of the scratch file (default 2G)",
            [&](const std::string& text) {
              bench.file_size = parse_size("--file-size", text);
              if (bench.file_size == 0) {
                detail::fail(ErrorKind::invalid_argument, "--file-size must be above 0");
              }
            });
  add_value(command, "--duration,--benchmark_min_time", "SECONDS",
            "Timed, for one repetition of one row",
            [&](const std::string& text) { bench.duration = parse_duration("--duration", text); });
  add_value(command, "--repetitions,--benchmark_repetitions", "N", "Of each row (default 1)",
            [&](const std::string& text) {
              bench.schedule.repetitions =
                  static_cast<unsigned>(parse_count("--repetitions", text, 1, 10'000));
            });
  add_value(command, "--precision", "PERCENT",
            "Repeat the rows in turns until their medians are known this well",
            [&](const std::string& text) { bench.schedule.precision = parse_precision(text); });
  add_value(command, "--precision-limit", "SECONDS",
            "The longest that one row is repeated for that (default 20)",
            [&](const std::string& text) {
              bench.schedule.precision_limit = parse_duration("--precision-limit", text);
            });
  command
      .add_option("--trace", files.trace,
                  "For the replay suite: from SLUICE_TRACE, or an iolog of fio's")
      ->type_name("FILE");
  command
      .add_option("--experiment", files.experiment,
                  "Take the options that are not given here from this file")
      ->type_name("FILE.toml");
  command.add_option("--like", files.like, "The same, from an earlier run")
      ->type_name("RESULT.json");
  add_machine_options(command, bench);
  add_value(command, "--require-route", "NAME",
            "Fail a row if any byte takes another route than this", [&](const std::string& name) {
              bench.schedule.required_route = detail::parse_name("route", name, all_routes);
            });
  command.add_option("--out,--benchmark_out", bench.out, "Write the results as JSON")
      ->type_name("FILE");
  command.add_flag("--overwrite", bench.overwrite,
                   "Allow the suites that write to destroy a target's bytes");
  command.add_flag("--list,--benchmark_list_tests", bench.list, "Print the rows' names and stop");
  add_google_options(command, bench);
  return command;
}

/// The command's options, by every key that can name them in an experiment file.
std::map<std::string, CLI::Option*> options_by_key(CLI::App& command) {
  std::map<std::string, CLI::Option*> options;
  for (CLI::Option* option : command.get_options()) {
    if (option->get_positional()) options["target"] = option;
    for (const std::string& name : option->get_lnames()) options[name] = option;
  }
  for (CLI::App* group : command.get_subcommands({})) options.merge(options_by_key(*group));
  for (const char* key : {"help", "experiment", "like"}) options.erase(key);
  return options;
}

/// Applies the experiment's settings. An option that is already set keeps its values.
void apply(const Experiment& experiment, CLI::App& command, BenchArguments& bench) {
  const auto options = options_by_key(command);
  for (const Setting& setting : experiment.settings) {
    if (setting.key == "overwrite")
      detail::fail(ErrorKind::invalid_argument, "{}: only the command line can give --overwrite",
                   setting.origin);
    if (!options.contains(setting.key)) {
      std::vector<std::string> known;
      for (const auto& entry : options) {
        if (entry.first != "overwrite") known.push_back(entry.first);
      }
      fail_unknown_key(setting, known);
    }
    CLI::Option& option = *options.at(setting.key);
    if (option.count() > 0) continue;
    try {
      option.add_result(setting.values)->run_callback();
    } catch (const std::runtime_error& error) {
      detail::fail(ErrorKind::invalid_argument, "{}: {}", setting.origin, error.what());
    }
  }
  bench.style.extra_context.insert(experiment.plot.begin(), experiment.plot.end());
}

/// The options that a result stores for `--like`: all that decide what is measured, and none that
/// permit overwriting or choose the output.
std::vector<Setting> settings_to_keep(CLI::App& command) {
  std::vector<Setting> settings;
  for (const auto& [key, option] : options_by_key(command)) {
    const bool is_own_name = key == "target" || key == option->get_lnames().front();
    const bool is_kept =
        key != "overwrite" && key != "out" && key != "list" && key != "benchmark_format";
    if (is_own_name && is_kept && option->count() > 0) settings.push_back({key, option->results()});
  }
  return settings;
}

void complete(BenchArguments& bench, CLI::App& command, BenchFiles& files) {
  const auto is_named = [&](std::string_view suite) {
    return std::ranges::count(bench.suites, suite, &Suite::name) > 0;
  };
  const auto take = [&](Experiment experiment) {
    if (!bench.suites.empty() && !is_named("replay"))
      std::erase_if(experiment.settings, [](const Setting& one) { return one.key == "trace"; });
    apply(experiment, command, bench);
  };
  if (!files.experiment.empty()) take(read_experiment(files.experiment));
  if (!files.like.empty()) take(experiment_of_result(files.like));
  bench.options_json = settings_json(settings_to_keep(command));
  bench.sweep.ceiling_named = is_named("ceiling");
  if (bench.suites.empty() && !files.trace.empty())
    bench.suites = {detail::parse_name("suite", "replay", all_suites)};
  if (is_named("replay") == files.trace.empty())
    detail::fail(ErrorKind::invalid_argument, "the replay suite and --trace need each other");
  if (files.trace.empty()) return;
  if (std::error_code missing;
      is_tracing() && std::filesystem::equivalent(files.trace, *detail::TraceFile::name(), missing))
    detail::fail(ErrorKind::invalid_argument,
                 "SLUICE_TRACE names {} too, which the replay would overwrite", files.trace);
  bench.sweep.trace = std::make_shared<Workload>(read_workload(files.trace));
}

}  // namespace

ExitCode run_command_line(int count, char** words) {
  CLI::App program(
      "Moves bytes between storage and GPU memory, and measures every way of doing so.", "sluice");
  program.set_version_flag("--version", "sluice " + version_text());
  program.require_subcommand(0, 1);
  MoveArguments move;
  BenchArguments bench;
  BenchFiles files;
  CLI::App& bench_command = add_bench(program, bench, files);
  const CLI::App& read = add_read(program, move);
  const CLI::App& write = add_write(program, move);
  CLI::App& identify = *program.add_subcommand("identify", "Show what a controller says of itself");
  identify.add_option("TARGET", move.target, "nvme:ADDRESS or emulated:FILE")->required();
  identify.add_flag("--json", move.json, "Print it as JSON");
  CLI::App& inspect =
      *program.add_subcommand("inspect", "List the arrays of an HDF5, .npy or safetensors file");
  inspect.add_option("FILE", move.target, "Also a sharded model's index or folder")->required();
  inspect.add_flag("--verify", move.verify, "Read every array, and check its checksums");
  add_open_options(inspect, move.opening);
  inspect.add_flag("--json", move.json, "Print it as JSON");
  DoctorArguments examination;
  const CLI::App& doctor = add_doctor(program, examination);
  std::string check_file = "sluice-check.json";
  CLI::App& check =
      *program.add_subcommand("check", "Try every route here, and leave one file for a report");
  check.add_option("TARGET", move.target, "As for doctor; only read");
  check.add_option("--out", check_file, "Default: " + check_file)->type_name("FILE");
  std::vector<std::string> result_files;
  CLI::App& table =
      *program.add_subcommand("table", "Show the results of several runs in one table");
  table.add_option("RESULT.json", result_files, "From 'sluice bench --out'")->required();
  std::string driver;
  CLI::App& bind =
      *program.add_subcommand("bind", "Move a drive between Linux's driver and Sluice");
  bind.add_option("PCI-ADDRESS", move.target, "Such as 0000:05:00.0")->required();
  bind.add_option("--to", driver, "The driver")
      ->required()
      ->transform(CLI::IsMember({"vfio", "sluice", "nvme"}, CLI::ignore_case));
  try {
    program.parse(count, words);
    // Checked here, so that a mistyped command is named rather than reported as missing.
    if (program.get_subcommands().empty()) throw CLI::RequiredError("A command");
  } catch (const CLI::ParseError& error) {
    return program.exit(error) == 0 ? done : bad_usage;
  }
  if (identify) return run_identify(move.target, move.json);
  if (inspect) return run_inspect(move);
  if (doctor) return run_doctor(examination);
  if (check) return run_check(move.target, check_file);
  if (table) return run_table(result_files);
  if (bind) return run_bind(move.target, driver);
  if (read) return run_read(move);
  if (write) return run_write(move);
  complete(bench, bench_command, files);
  bench.command_line = "sluice " + shell_text({words + 1, words + count});
  return run_bench(bench);
}

}  // namespace sluice::bench
