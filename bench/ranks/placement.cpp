#include "ranks/placement.hpp"

#include <set>

#include "base/fail.hpp"
#include "memory/runtime.hpp"
#include "ranks/agreement.hpp"

namespace sluice::bench {
namespace {

/// Returns the NUMA node of the GPU, if there is one.
int select_device(std::optional<int> requested, unsigned local_rank,
                  const std::vector<Space>& spaces, Facts& facts) {
  std::set<Backend> backends;
  for (const Space space : spaces) {
    if (space != Space::host && !why_unavailable(space)) backends.insert(backend_of(space));
  }
  int node = detail::any_node;
  for (const Backend backend : backends) {
    detail::Runtime& runtime = detail::runtime_of(backend);
    const int device = requested.value_or(static_cast<int>(local_rank) % runtime.device_count());
    if (device >= runtime.device_count()) {
      detail::fail(ErrorKind::unavailable, "there is no {} device {}: this machine shows {}",
                   to_string(backend), device, runtime.device_count());
    }
    runtime.set_device(device);
    node = runtime.numa_node(device);
    facts["device"] =
        fmt::format("{} {} ({})", to_string(backend), device, runtime.describe(device).pci_address);
  }
  return node;
}

}  // namespace

Facts place_rank(Ranks& ranks, const PlacementOptions& options, const std::vector<Space>& spaces) {
  Facts facts{{"host", host_name()}, {"device", "none"}};
  const Place local = place_among(ranks, host_name());
  int node = detail::any_node;
  ranks.each([&] {
    node = options.numa_node.value_or(select_device(options.device, local.index, spaces, facts));
  });
  const Place on_node = place_among(ranks, fmt::format("{} {}", host_name(), node));
  ranks.each([&] {
    // Widen the binding: a launcher usually binds a rank to one core, which would starve the copy
    // threads.
    if (ranks.was_launched() && !options.keeps_binding) {
      detail::bind_to_share_of_node(node, on_node.index, on_node.count);
    }
    if (options.numa_node || (ranks.was_launched() && !options.keeps_binding))
      detail::bind_to_node(node);
  });
  facts["numa_node"] = node == detail::any_node ? "any" : std::to_string(node);
  facts["cpus"] = detail::usable_cpu_list();
  return facts;
}

}  // namespace sluice::bench
