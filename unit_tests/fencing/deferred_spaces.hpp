#pragma once

// A mock execution space and mock Views on the simulated GPU, for a Kokkos with no GPU backend. The
// mocks have only the members that Sluice uses. Include this file before Sluice's Kokkos headers.

#include <Kokkos_Core.hpp>
#include <memory>
#include <string>

#include <sluice/buffer.hpp>
#include <sluice/cache/cache_access.hpp>
#include <sluice/cache/cache_service.hpp>
#include <sluice/stream.hpp>

#include "support/simulated_gpu.hpp"

namespace sluice::test {

struct DeferredExec {
  using execution_space = DeferredExec;

  void fence(const char* /*label*/ = "") const { SimulatedGpu::get()->wait_for_stream(stream); }
  [[nodiscard]] static int concurrency() { return 1; }

  StreamHandle stream = nullptr;
};

template <Space space>
struct DeferredMemory {
  static const char* name() { return "Deferred"; }
};

template <Space space>
struct DeferredView {
  using value_type = char;
  using memory_space = DeferredMemory<space>;

  [[nodiscard]] char* data() const { return reinterpret_cast<char*>(buffer->data()); }
  [[nodiscard]] std::size_t size() const { return buffer->size(); }
  [[nodiscard]] static std::size_t stride(int /*dimension*/) { return 1; }
  [[nodiscard]] static std::string label() { return "deferred"; }
  [[nodiscard]] long use_count() const { return buffer.use_count(); }

  using traits = Kokkos::ViewTraits<char*>;
  using array_layout = Kokkos::LayoutRight;
  [[nodiscard]] std::size_t extent(int /*dimension*/) const { return size(); }

  std::shared_ptr<Buffer> buffer;
};

}  // namespace sluice::test

template <sluice::Space space>
struct Kokkos::is_view<sluice::test::DeferredView<space>> : std::true_type {};

template <sluice::Space space>
struct Kokkos::SpaceAccessibility<sluice::test::DeferredExec, sluice::test::DeferredMemory<space>> {
  static constexpr bool accessible = true;
};

namespace sluice::detail {

template <Space space>
constexpr Space space_for(std::type_identity<test::DeferredMemory<space>>) {
  return space;
}

inline Stream stream_of(const test::DeferredExec& exec) { return Stream::cuda(exec.stream); }

inline void launch_prefetch(const test::DeferredExec& exec, const CacheLayout& layout,
                            LineRange lines) {
  test::SimulatedGpu::get()->enqueue(exec.stream, [layout, lines] {
    for (std::uint32_t line = 0; line < lines.count; ++line)
      CacheAccess(CoalescedGroup(), layout).prefetch(lines.first + line);
    return true;
  });
}

}  // namespace sluice::detail
