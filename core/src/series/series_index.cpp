#include "series/series_index.hpp"

#include <charconv>
#include <fstream>
#include <sstream>

#include "formats/formats.hpp"
#include "writers/step_files.hpp"

namespace sluice::detail {
namespace {

namespace fs = std::filesystem;

/// The name for a superseded file. No pattern that matches the series' files matches this name.
fs::path superseded(const fs::path& file) { return file.string() + ".superseded"; }

std::optional<std::string> text_in(const fs::path& file) {
  const std::ifstream stream(file);
  if (!stream && errno == ENOENT) return std::nullopt;
  if (!stream) fail_system(ErrorKind::io, errno, "cannot read {}", file.string());
  return (std::ostringstream() << stream.rdbuf()).str();
}

void write_text(const fs::path& name, const std::string& text) {
  NewFile file(name, Links::replace);
  write_metadata(file.open(text.size()), {text.size(), {{0, text}}}, {});
  file.publish();
}

}  // namespace

SeriesName::SeriesName(const std::string& name) {
  if (name.find('\0') != std::string::npos)
    fail(ErrorKind::invalid_argument, "the name of a series has a null byte");
  // The index names the files, and XDMF has the same limits.
  require_netcdf_name(fs::path(name).filename(), "the files of a series");
  path_ = fs::absolute(name);
}

fs::path SeriesName::file_of(std::uint64_t step) const {
  return folder() / step_file_name(prefix(), step);
}

fs::path SeriesName::hidden(std::string_view suffix) const {
  return folder() / fmt::format(".{}{}", index().filename().string(), suffix);
}

std::string SeriesName::work() const {
  return "writes the series " + in_quotes(path_.filename().native());
}

XdmfSteps IndexUpdate::indexed_steps() const {
  // A job that was killed between its two renames has left the newer index under the hidden name.
  if (const auto left = text_in(next_index())) return parse_xdmf_index(*left).steps;
  const auto text = text_in(name_.index());
  ParsedIndex index = parse_xdmf_index(text.value_or(""));
  if (!text || index.is_intact) return std::move(index.steps);
  fs::path kept = superseded(name_.index());
  while (fs::exists(fs::symlink_status(kept))) kept = superseded(kept);
  fs::copy_file(name_.index(), kept);
  print_warning(fmt::format("{} is cut off, or is another program's; it is kept as {}",
                            name_.index().string(), kept.filename().string()));
  return std::move(index.steps);
}

void IndexUpdate::before_naming(int /*fd*/) {
  refresh_folder(name_.folder());
  const std::set<std::uint64_t> held = steps_in(name_.folder(), name_.prefix());
  // While the files of abandoned steps are being renamed, this file holds the first such step, so
  // that the next job can finish the renaming after a kill.
  const fs::path going_back = name_.hidden(".back");
  const std::optional<std::string> unfinished = text_in(going_back);
  std::uint64_t first = step_;
  if (unfinished)
    std::from_chars(unfinished->data(), unfinished->data() + unfinished->size(), first);
  first = std::min(first, step_);
  XdmfSteps steps = indexed_steps();
  std::erase_if(steps,
                [&](const auto& one) { return one.first >= first || !held.contains(one.first); });
  const std::vector given_up(held.lower_bound(first), held.end());
  if (!given_up.empty()) {
    write_text(going_back, std::to_string(first));
    // VTK crashes on an index with no step.
    steps.empty() ? (void)fs::remove(name_.index()) : write_text(name_.index(), xdmf_index(steps));
  }
  for (const std::uint64_t step : given_up)
    fs::rename(name_.file_of(step), superseded(name_.file_of(step)));
  if (unfinished || !given_up.empty()) fs::remove(going_back);
  if (const auto count = std::distance(held.upper_bound(first), held.end()); count > 0) {
    print_warning(fmt::format(
        "{} goes back to step {}; the files of {} later step{} are kept as *.superseded",
        name_.index().string(), first, count, count == 1 ? "" : "s"));
  }
  const auto twin = std::find_if(steps.rbegin(), steps.rend(),
                                 [&](const auto& one) { return one.second.time == entry_.time; });
  if (twin != steps.rend()) {
    print_warning(
        fmt::format("steps {0} and {1} both have the time {2}, so {3} lists only step {1}",
                    twin->first, step_, entry_.time, name_.index().string()));
  }
  steps[step_] = entry_;
  write_text(next_index(), xdmf_index(steps));
}

void IndexUpdate::after_naming() {
  fs::rename(next_index(), name_.index());
  fs::remove(superseded(name_.file_of(step_)));
}

}  // namespace sluice::detail
