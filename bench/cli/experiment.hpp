#pragma once

#include <map>
#include <string>
#include <vector>

// Options of `sluice bench` that come from an experiment file or from an earlier result.
namespace sluice::bench {

struct Setting {
  /// An option's long name without its dashes, or "target".
  std::string key;
  /// The values as they would be typed on the command line.
  std::vector<std::string> values;
  /// Where the setting came from, for error messages.
  std::string origin{};
};

struct Experiment {
  std::vector<Setting> settings;
  /// Plot options for `sluice-report`, by their keys in the result's context.
  std::map<std::string, std::string> plot;
};

// Both readers throw `invalid_argument` with a message that names the file.
[[nodiscard]] Experiment read_experiment(const std::string& toml_file);
[[nodiscard]] Experiment experiment_of_result(const std::string& result_file);

/// The JSON that a result file stores, and that `experiment_of_result` reads back.
[[nodiscard]] std::string settings_json(const std::vector<Setting>& settings);

/// Throws `invalid_argument` with a message that suggests the closest of the `known` keys.
[[noreturn]] void fail_unknown_key(const Setting& setting, const std::vector<std::string>& known);

/// Joins and quotes `words`, so that a shell parses the text into exactly these words.
[[nodiscard]] std::string shell_text(const std::vector<std::string>& words);

}  // namespace sluice::bench
