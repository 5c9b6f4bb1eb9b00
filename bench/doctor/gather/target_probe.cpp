#include <fcntl.h>
#include <sys/sysmacros.h>

#include <algorithm>

#include <sluice/transfer.hpp>

#include "base/fail.hpp"
#include "base/sysfs.hpp"
#include "doctor/gather/probes.hpp"
#include "drive/file.hpp"
#include "harness/inspector.hpp"
#include "memory/vendor_io.hpp"
#include "storage/storage_state.hpp"

namespace sluice::bench::doctor {
namespace {

constexpr std::uint64_t trial_size = 256 * detail::kib;
constexpr std::uint64_t scratch_seed = 1;

/// Follows partitions, RAID, the device mapper and NVMe multipath down to PCI functions.
void add_drives_under(const std::filesystem::path& link, std::vector<std::string>& drives) {
  std::error_code missing;
  std::filesystem::path disk = std::filesystem::canonical(link, missing);
  if (missing) return;
  if (std::filesystem::exists(disk / "partition", missing)) disk = disk.parent_path();
  for (const auto& member : entries_of(disk / "slaves")) add_drives_under(member, drives);
  if (detail::link_name(disk.parent_path() / "subsystem") == "nvme-subsystem") {
    for (const auto& sibling : entries_of(disk.parent_path())) {
      if (detail::link_name(sibling / "subsystem") == "nvme") add_drives_under(sibling, drives);
    }
  }
  for (; disk.has_relative_path(); disk = disk.parent_path()) {
    if (detail::link_name(disk / "subsystem") == "pci") return drives.push_back(disk.filename());
  }
}

/// Finds the drives from the name alone, so that a target that this user may not open is still
/// shown in the tree.
std::vector<std::string> drives_of(const detail::TargetName& name) {
  std::vector<std::string> drives;
  struct stat status {};
  if (name.kind == detail::TargetName::Kind::nvme) {
    if (stat(pci_directory(name.pci_address).c_str(), &status) == 0) drives = {name.pci_address};
    return drives;
  }
  if (stat(name.file.c_str(), &status) != 0) return drives;
  const dev_t number = S_ISBLK(status.st_mode) ? status.st_rdev : status.st_dev;
  add_drives_under(fmt::format("/sys/dev/block/{}:{}", major(number), minor(number)), drives);
  return drives;
}

/// Unlike `BenchTarget::fill_scratch`, it prints nothing.
void fill_scratch_quietly(const BenchTarget& target) {
  const Storage file(target.open(Mode::read).state()->volume.cached_file()->name(), Mode::update);
  const Buffer bytes(Space::host, target.size());
  random_content(scratch_seed)({0, bytes.size()}, bytes.data());
  write(file, bytes);
  file.sync();
}

TargetFacts open_for_trials(const std::string& name, std::optional<BenchTarget>& opened) {
  const detail::TargetName parsed(name);
  TargetFacts facts;
  facts.description = name;
  facts.is_controller = parsed.is_controller();
  facts.drives = drives_of(parsed);
  facts.open = attempt([&] {
    opened.emplace(name, trial_size, 0);
    if (!opened->is_scratch()) return;
    facts.description = fmt::format("a scratch file in '{}'", name);
    fill_scratch_quietly(*opened);
  });
  if (opened) facts.open.error = opened->in_users_terms(facts.open.error);
  if (!facts.open.worked()) opened.reset();
  return facts;
}

void try_path(const BenchTarget& target, std::uint64_t size, PathTrial& trial) {
  const Storage storage = target.open(Mode::read);
  if (const auto reason = storage.why_unavailable(trial.path, trial.space))
    throw Error(ErrorKind::unavailable, *reason);
  if (size == 0) return;
  const Content expected =
      target.is_scratch() ? random_content(scratch_seed) : stored_content(storage, 0);
  const Buffer memory(trial.space, size);
  Inspector inspector(trial.space);
  trial.tried = true;
  inspector.fill(memory, complement_of(expected));
  Receipt receipt;
  const auto read_with = [&](PageCache page_cache) {
    receipt = read(memory, storage, 0, {.path = trial.path, .page_cache = page_cache});
  };
  // Only a read that bypasses the page cache shows whether cuFile reads directly.
  if (trial.path != Path::cufile ||
      detail::unavailable_reason([&] { read_with(PageCache::bypass); })) {
    read_with(PageCache::automatic);
  }
  inspector.expect(memory, expected, 0);
  trial.route = receipt.route();
}

void probe_file(const BenchTarget& target, TargetFacts& facts) {
  facts.o_direct = attempt([&] {
    const Storage storage = target.open(Mode::read);
    detail::File& file = *storage.state()->file;
    facts.alignment = file.queue_alignment(Direction::read);
    facts.o_direct_is_proven = file.file_system().proves_direct(Direction::read, {0, file.size()});
  });
  facts.o_direct.error = target.in_users_terms(facts.o_direct.error);
  // The error can be dropped: the path trials already report why cuFile does not start.
  (void)attempt([&] {
    facts.cufile_has_direct_driver =
        detail::runtime_of(Backend::cuda).vendor_io().has_direct_driver();
  });
}

}  // namespace

TargetFacts probe_target(const std::optional<std::string>& name,
                         std::optional<BenchTarget>& opened) {
  TargetFacts facts = open_for_trials(name.value_or("."), opened);
  if (!name && !opened) {
    const std::string refusal = facts.open.error;
    facts = open_for_trials("/proc/self/exe", opened);
    facts.description = "the sluice program's own file";
    facts.default_error = refusal;
  }
  if (opened) facts.trial_bytes = std::min(opened->size(), trial_size);
  for (const Space space : all_spaces) {
    for (const Path path : all_paths) {
      PathTrial trial{path, space, {Outcome::refused, facts.open.error}, false, std::nullopt};
      if (opened) {
        trial.attempt = attempt([&] { try_path(*opened, facts.trial_bytes, trial); });
        trial.attempt.error = opened->in_users_terms(trial.attempt.error);
      }
      facts.paths.push_back(trial);
    }
  }
  if (opened && !facts.is_controller) probe_file(*opened, facts);
  return facts;
}

}  // namespace sluice::bench::doctor
