#include "soak/fault_scenarios.hpp"

#include "soak/fault_injector.hpp"
#include "support/simulated_gpu.hpp"
#include "support/system_faults.hpp"

namespace sluice::test {
namespace {

bool succeeds(const std::function<void()>& action) {
  try {
    action();
    return true;
  } catch (const Error&) {
    return false;
  }
}

Bytes download_without_faults(ConstSpan memory) {
  const FaultInjector::NoFaults no_faults;
  return download(memory);
}

}  // namespace

void FaultScenarios::replace_a_file() {
  const Bytes fresh = random_bytes(1 + rng_.below(5000), static_cast<unsigned>(rng_.any()));
  bool has_lost_bytes = false;
  bool has_lost_the_name = false;
  const SyncFaults faults([&](bool is_folder) {
    if (!rng_.one_in(4)) return 0;
    ++failed_syncs;
    (is_folder ? has_lost_the_name : has_lost_bytes) = true;
    return EIO;
  });
  const Storage storage(replaced_, Mode::replace);
  has_lost_bytes =
      !succeeds([&] { write(storage, ConstSpan(fresh.data(), fresh.size(), Space::host)); });
  for (std::uint64_t syncs = rng_.below(3); syncs > 0; --syncs)
    (void)succeeds([&] { storage.sync(); });
  for (int commits = 0; commits < 2; ++commits) {
    const bool is_committed = succeeds([&] { storage.commit(); });
    ASSERT_EQ(is_committed, !has_lost_bytes && !has_lost_the_name);
  }
  if (!has_lost_bytes) committed_ = fresh;
  ASSERT_TRUE(same_bytes(contents_of(replaced_), committed_));
}

void FaultScenarios::read_a_rewritten_file(const IoConfig& config, const Buffer& memory) {
  const Span part = memory.span(0, 1 + rng_.below(128 * kib));
  const auto rewrite = [&] {
    Bytes bytes = random_bytes(part.size(), static_cast<unsigned>(rng_.any()));
    put_file(scratch_.path("rewritten"), bytes);
    return bytes;
  };
  rewrite();
  const Storage storage(scratch_.path("rewritten"));
  std::optional<Registration> held;
  SimulatedGpu::keeps_pinned_bytes = true;
  (void)succeeds([&] { held.emplace(storage, config.space); });
  SimulatedGpu::keeps_pinned_bytes = false;
  const Bytes fresh = rewrite();
  if (!succeeds([&] { read(part, storage, 0, {config.path}); })) return;
  ++reads_of_changed_files;
  ASSERT_TRUE(same_bytes(download_without_faults(part), fresh)) << config;
}

void FaultScenarios::read_the_truncated_file(const IoConfig& config, const Buffer& memory) {
  const Span part = memory.span(0, 1 + rng_.below(truncated_.bytes.size()));
  const std::size_t offset = truncated_.bytes.size() - part.size();
  const bool has_read = succeeds([&] {
    const Storage storage(rng_.one_in(4) ? "emulated:" + truncated_.name : truncated_.name);
    std::optional<Registration> held;
    if (rng_.one_in(2)) held.emplace(storage, config.space);
    read(part, storage, offset, {.path = config.path, .page_cache = config.page_cache});
  });
  if (!has_read) return;
  ++reads_of_changed_files;
  ASSERT_TRUE(same_bytes(download_without_faults(part), truncated_.bytes.substr(offset))) << config;
}

}  // namespace sluice::test
