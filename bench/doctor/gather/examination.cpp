#include <algorithm>
#include <array>
#include <cerrno>
#include <fstream>

#include <sluice/error.hpp>

#include "doctor/gather/probes.hpp"
#include "harness/interrupt.hpp"

namespace sluice::bench::doctor {
namespace {

bool is_refusal(const Error& error) {
  static constexpr std::array limits{EACCES, EPERM, EROFS, EBUSY, ENOSPC, EDQUOT, EFBIG};
  return error.kind() == ErrorKind::unavailable || error.kind() == ErrorKind::out_of_memory ||
         std::count(limits.begin(), limits.end(), error.system_error()) != 0;
}

/// A mistake such as `--record weights.bin` must not destroy data.
void require_safe_to_record(const std::string& record, const std::optional<std::string>& target) {
  namespace fs = std::filesystem;
  const auto resolved = [](const std::string& name) {
    return fs::weakly_canonical(fs::absolute(name));
  };
  const std::string target_file = target ? detail::TargetName(*target).file : "";
  if (!target_file.empty() && resolved(target_file) == resolved(record))
    throw Error(ErrorKind::invalid_argument, "--record would replace the target");
  require_no_other_data(record);
}

}  // namespace

void require_no_other_data(const std::string& record) {
  if (!std::filesystem::is_regular_file(record) || std::filesystem::is_empty(record)) return;
  std::string start(256, '\0');
  std::ifstream(record).read(start.data(), static_cast<std::streamsize>(start.size()));
  if (!start.starts_with("<?xml") || start.find("<!DOCTYPE topology SYSTEM \"hwloc") == start.npos)
    throw Error(ErrorKind::invalid_argument,
                "--record would replace " + record + ", which is no recording");
}

Attempt attempt(const std::function<void()>& probe) {
  throw_if_interrupted();
  try {
    probe();
    return {Outcome::worked, ""};
  } catch (const Error& error) {
    return {is_refusal(error) ? Outcome::refused : Outcome::broke, error.what()};
  } catch (const std::exception& error) {
    return {Outcome::broke, error.what()};
  }
}

std::vector<std::filesystem::path> entries_of(const std::filesystem::path& directory) {
  std::vector<std::filesystem::path> entries;
  std::error_code unreadable;
  for (std::filesystem::directory_iterator entry(directory, unreadable); entry != end(entry);
       entry.increment(unreadable)) {
    entries.push_back(*entry);
  }
  std::sort(entries.begin(), entries.end());
  return entries;
}

Examination examine(const std::optional<std::string>& target, const std::string& record) {
  if (!record.empty()) require_safe_to_record(record, target);
  // Check the file before hwloc opens it, since hwloc would wait forever on a FIFO.
  if (const auto file = recording_to_play(); file && !std::filesystem::is_regular_file(*file))
    throw Error(ErrorKind::invalid_argument, "HWLOC_XMLFILE names " + *file + ", which is no file");
  Examination seen;
  std::optional<BenchTarget> opened;
  seen.target = probe_target(target, opened);
  for (const Backend backend : {Backend::cuda, Backend::hip})
    seen.runtimes.push_back(probe_runtime(backend, opened));
  // Close the target first: while a drive is open, it has VFIO's IOMMU domain instead of its usual
  // one.
  opened.reset();
  // Read the tree after the transfers, because they bring an idle link up to speed.
  seen.tree = discover_pci(seen.target.drives, seen.runtimes, record);
  seen.host = probe_host(seen.tree);
  return seen;
}

}  // namespace sluice::bench::doctor
