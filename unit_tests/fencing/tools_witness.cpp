#include "fencing/tools_witness.hpp"

#include <Kokkos_Core.hpp>

#include "support/simulated_gpu.hpp"

namespace sluice::test {
namespace {

namespace tools = Kokkos::Tools::Experimental;

int global_fence_count = 0;
ToolsWitness* witness = nullptr;

void note_global_fence() {
  ++global_fence_count;
  if (SimulatedGpu* gpu = SimulatedGpu::get()) gpu->wait_for_device();
}

}  // namespace

#if KOKKOS_VERSION >= 30500

void ToolsWitness::watch_global_fences() {
  // By default, Kokkos adds a global fence around each region when a tool is loaded.
  tools::set_request_tool_settings_callback(
      [](std::uint32_t /*count*/, tools::ToolSettings* settings) {
        settings->requires_global_fencing = false;
      });
  tools::set_begin_fence_callback(
      [](const char* /*label*/, std::uint32_t device, std::uint64_t* /*handle*/) {
        // Instance 0 denotes the whole device.
        if (tools::identifier_from_devid(device).instance_id == 0) note_global_fence();
      });
}

#else

// This Kokkos version reports no fences to Tools, so the linker redirects Kokkos::fence() here.
void ToolsWitness::watch_global_fences() {}
void real_fence() asm("__real__ZN6Kokkos5fenceEv");
void watched_fence() asm("__wrap__ZN6Kokkos5fenceEv");
void watched_fence() {
  note_global_fence();
  real_fence();
}

#endif

ToolsWitness::ToolsWitness() : fences_before_(global_fence_count) {
  witness = this;
  tools::set_push_region_callback([](const char* name) { witness->open_.emplace_back(name); });
  tools::set_pop_region_callback([] {
    witness->closed_.push_back(witness->open_.back());
    witness->open_.pop_back();
  });
  using Handle = Kokkos::Tools::SpaceHandle;
  tools::set_begin_deep_copy_callback([](Handle to, const char*, const void*, Handle, const char*,
                                         const void*, std::uint64_t size) {
    const bool is_write = std::string(to.name) == "Storage";
    witness->transfers_.push_back((is_write ? "write " : "read ") + std::to_string(size));
  });
  tools::set_create_profile_section_callback(
      [](const char* name, std::uint32_t*) { witness->transfers_.emplace_back(name); });
  tools::set_stop_profile_section_callback(
      [](std::uint32_t) { witness->transfers_.emplace_back("stop"); });
}

ToolsWitness::~ToolsWitness() {
  tools::set_push_region_callback(nullptr);
  tools::set_pop_region_callback(nullptr);
  tools::set_begin_deep_copy_callback(nullptr);
  tools::set_create_profile_section_callback(nullptr);
  tools::set_stop_profile_section_callback(nullptr);
  witness = nullptr;
}

int ToolsWitness::global_fences() const { return global_fence_count - fences_before_; }

}  // namespace sluice::test
