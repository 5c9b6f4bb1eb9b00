#pragma once

#include <map>
#include <string>
#include <vector>

// The options of `sluice bench`, where they come from a file.
namespace sluice::bench {

struct Setting {
  /// An option's long name without its dashes, or "target".
  std::string key;
  /// As they would be typed.
  std::vector<std::string> values;
  /// For messages.
  std::string origin{};
};

struct Experiment {
  std::vector<Setting> settings;
  /// How `sluice-report` is to draw the result, by its keys in the result's context.
  std::map<std::string, std::string> plot;
};

// Each throws `invalid_argument`, naming the file.
[[nodiscard]] Experiment read_experiment(const std::string& toml_file);
[[nodiscard]] Experiment experiment_of_result(const std::string& result_file);

/// What a result keeps, and `experiment_of_result` finds again.
[[nodiscard]] std::string settings_json(const std::vector<Setting>& settings);

/// Names the nearest of the `known` keys.
[[noreturn]] void fail_unknown_key(const Setting& setting, const std::vector<std::string>& known);

/// Words that a shell would take for just these.
[[nodiscard]] std::string shell_text(const std::vector<std::string>& words);

}  // namespace sluice::bench
