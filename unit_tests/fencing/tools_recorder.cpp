#include "fencing/tools_recorder.hpp"

#include <Kokkos_Core.hpp>

#include "support/simulated_gpu.hpp"

namespace sluice::test {
namespace {

namespace tools = Kokkos::Tools::Experimental;

int global_fence_count = 0;
ToolsRecorder* recorder = nullptr;

void note_global_fence() {
  ++global_fence_count;
  if (SimulatedGpu* gpu = SimulatedGpu::get()) gpu->wait_for_device();
}

}  // namespace

#if KOKKOS_VERSION >= 30500

void ToolsRecorder::watch_global_fences() {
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
void ToolsRecorder::watch_global_fences() {}
void real_fence() asm("__real__ZN6Kokkos5fenceEv");
void watched_fence() asm("__wrap__ZN6Kokkos5fenceEv");
void watched_fence() {
  note_global_fence();
  real_fence();
}

#endif

ToolsRecorder::ToolsRecorder() : fences_before_(global_fence_count) {
  recorder = this;
  tools::set_push_region_callback([](const char* name) { recorder->open_.emplace_back(name); });
  tools::set_pop_region_callback([] {
    recorder->closed_.push_back(recorder->open_.back());
    recorder->open_.pop_back();
  });
  using Handle = Kokkos::Tools::SpaceHandle;
  tools::set_begin_deep_copy_callback([](Handle to, const char*, const void*, Handle, const char*,
                                         const void*, std::uint64_t size) {
    const bool is_write = std::string(to.name) == "Storage";
    recorder->transfers_.push_back((is_write ? "write " : "read ") + std::to_string(size));
  });
  tools::set_create_profile_section_callback(
      [](const char* name, std::uint32_t*) { recorder->transfers_.emplace_back(name); });
  tools::set_stop_profile_section_callback(
      [](std::uint32_t) { recorder->transfers_.emplace_back("stop"); });
}

ToolsRecorder::~ToolsRecorder() {
  tools::set_push_region_callback(nullptr);
  tools::set_pop_region_callback(nullptr);
  tools::set_begin_deep_copy_callback(nullptr);
  tools::set_create_profile_section_callback(nullptr);
  tools::set_stop_profile_section_callback(nullptr);
  recorder = nullptr;
}

int ToolsRecorder::global_fences() const { return global_fence_count - fences_before_; }

}  // namespace sluice::test
