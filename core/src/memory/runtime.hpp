#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include <sluice/options.hpp>
#include <sluice/space.hpp>

#include "base/descriptor.hpp"
#include "base/sizes.hpp"
#include "base/topology.hpp"

namespace sluice::detail {

class VendorIo;

enum class MemoryKind { pageable, device, pinned, managed };
/// `registers` is a mapping of another device, to be written to.
enum class Access { read_only, read_write, registers };

[[nodiscard]] constexpr MemoryKind kind_of(Space space) {
  switch (space) {
    case Space::cuda:
    case Space::hip: return MemoryKind::device;
    case Space::cuda_pinned:
    case Space::hip_pinned: return MemoryKind::pinned;
    case Space::cuda_managed:
    case Space::hip_managed: return MemoryKind::managed;
    default: return MemoryKind::pageable;
  }
}

[[nodiscard]] Space space_with(Backend backend, MemoryKind kind);

/// Whether the CPU and the kernel may touch the space at any time. Managed memory is not such:
/// it is only ever reached through its runtime.
[[nodiscard]] inline bool is_host_memory(Space space) {
  return kind_of(space) == MemoryKind::pageable || kind_of(space) == MemoryKind::pinned;
}

struct Location {
  MemoryKind kind = MemoryKind::pageable;
  int device = 0;
};

struct DeviceInfo {
  std::string name;
  std::string pci_address;
  std::string driver_version;
  std::string runtime_version;
  std::uint64_t memory_bytes = 0;
};

/// Device memory as the kernel can hand it to another device.
struct DmaBuf {
  Descriptor fd;
  /// Of the first exported byte: a runtime may export the whole allocation.
  std::uint64_t offset = 0;
};

/// One of many copies that may happen in any order.
struct Copy {
  void* to;
  const void* from;
  std::size_t size;
};

/// What one pitched copy of a runtime takes: planes of rows of `width` bytes. Pitches count bytes,
/// and that of the planes is a multiple of that of the rows.
struct PitchedCopy {
  std::byte* start = nullptr;
  std::size_t width = 0;
  std::size_t rows = 1;
  std::size_t row_pitch = 0;
  std::size_t planes = 1;
  std::size_t plane_pitch = 0;

  [[nodiscard]] std::size_t bytes() const { return width * rows * planes; }

  /// Gives each row, and how many bytes the rows before it have.
  template <class Visit>
  void for_each_row(const Visit& visit) const {
    for (std::size_t plane = 0; plane < planes; ++plane) {
      for (std::size_t row = 0; row < rows; ++row)
        visit(start + plane * plane_pitch + row * row_pitch, (plane * rows + row) * width);
    }
  }
};

using StreamHandle = void*;
using EventHandle = void*;

enum class Kernel { strided_copy, block_checksums, deflate_blocks, gather_blocks, inflate_blocks };
/// As kernels/entry_points.cu has them, in the order of `Kernel`.
inline constexpr std::array kernel_names{"sluice_strided_copy", "sluice_block_checksums",
                                         "sluice_deflate_blocks", "sluice_gather_blocks",
                                         "sluice_inflate_blocks"};
/// A runtime's handle for each. They last until the device is reset.
using LoadedKernels = std::array<void*, kernel_names.size()>;

/// What a backend offers. Calls act on the calling thread's current device, and throw `Error`.
/// A failed call leaves no error behind for the program's next launch to find.
class Runtime {
 public:
  Runtime() = default;
  Runtime(const Runtime&) = delete;
  Runtime& operator=(const Runtime&) = delete;
  virtual ~Runtime() = default;

  [[nodiscard]] virtual int device_count() = 0;
  [[nodiscard]] virtual int current_device() = 0;
  /// On CUDA this makes a context there, which takes about 0.5 GiB of that device's memory.
  virtual void set_device(int device) = 0;
  /// Makes another device current until `end_visit`, which goes back to `home` and makes no context
  /// there.
  virtual void visit_device(int device) { set_device(device); }
  virtual void end_visit(int /*device*/, int home) { set_device(home); }
  /// Changes when the current device is reset, which ends its streams, events and pinnings.
  [[nodiscard]] virtual std::uint64_t context_identity() { return 0; }

  /// Until `restore_capture_mode` gets the result, the calling thread's calls are no concern of a
  /// graph that the program is capturing. By default many of them would invalidate it.
  [[nodiscard]] virtual int relax_capture_mode() { return 0; }
  virtual void restore_capture_mode(int /*mode*/) noexcept {}
  /// Whether the stream's work is being recorded into a graph, instead of being run.
  [[nodiscard]] virtual bool is_capturing(StreamHandle /*stream*/) { return false; }

  [[nodiscard]] virtual DeviceInfo describe(int device) = 0;
  [[nodiscard]] virtual int numa_node(int device) = 0;

  /// Without it, the host faults if it touches managed memory while any kernel runs.
  [[nodiscard]] virtual bool has_concurrent_managed_access(int /*device*/) { return true; }
  /// Whether a running kernel sees what others write into any memory that it reaches, and they its
  /// writes. If not, that holds only for pinned memory from this runtime.
  [[nodiscard]] virtual bool is_coherent_in_kernels() { return true; }

  [[nodiscard]] virtual void* allocate(MemoryKind kind, std::size_t size) = 0;
  virtual void release(MemoryKind kind, void* memory) noexcept = 0;
  [[nodiscard]] virtual std::size_t free_device_bytes() = 0;
  [[nodiscard]] virtual Location locate(const void* pointer) = 0;
  /// The addresses that are known to be located as `pointer` is. By default none.
  [[nodiscard]] virtual Extent allocation_around(const void* /*pointer*/) { return {}; }
  virtual void pin(void* memory, std::size_t size, Access access) = 0;
  /// Where kernels find host memory that has been pinned.
  [[nodiscard]] virtual void* device_address(void* pinned) { return pinned; }
  /// May wait for all work on the device.
  virtual void unpin(void* memory) noexcept = 0;

  /// The stream does not order itself against the default one.
  [[nodiscard]] virtual StreamHandle create_stream() = 0;
  virtual void destroy_stream(StreamHandle stream) noexcept = 0;
  virtual void copy(void* to, const void* from, std::size_t size, StreamHandle stream) = 0;
  /// By default a copy for each.
  virtual void copy_many(std::span<const Copy> copies, StreamHandle stream);
  /// A read goes from `packed`, where the rows lie back to back, to `memory`. By default a copy for
  /// each row.
  virtual void copy_pitched(Direction direction, const PitchedCopy& memory, std::byte* packed,
                            StreamHandle stream);
  virtual void fill(void* memory, std::byte value, std::size_t size, StreamHandle stream) = 0;
  /// Moves managed memory to `device`, or to the host if there is none. A hint only.
  virtual void prefetch(const void* memory, std::size_t size, std::optional<int> device,
                        StreamHandle stream) = 0;
  /// A shortcut past an event, which may always say no.
  [[nodiscard]] virtual bool is_known_idle(StreamHandle /*stream*/) { return false; }
  virtual void wait_for_stream(StreamHandle stream) = 0;
  virtual void wait_for_device() = 0;

  [[nodiscard]] virtual EventHandle create_event() = 0;
  virtual void destroy_event(EventHandle event) noexcept = 0;
  virtual void record(EventHandle event, StreamHandle stream) = 0;
  [[nodiscard]] virtual bool has_happened(EventHandle event) = 0;
  /// The stream's later work follows what the event was last recorded behind.
  virtual void await_event(EventHandle event, StreamHandle stream) = 0;

  /// Throws `unavailable` if this build has no kernels for the current device, as by default. It
  /// may wait for all work on the device, which no launch does afterwards.
  [[nodiscard]] virtual LoadedKernels load_kernels();
  /// `arguments` is the kernel's one parameter.
  virtual void launch(const LoadedKernels& /*kernels*/, Kernel /*kernel*/, unsigned /*teams*/,
                      std::span<const std::byte> /*arguments*/, StreamHandle /*stream*/) {}

  // A counter is a word that the host and streams both reach, by which they wait for each other.

  /// Null if the current device's streams cannot wait for one, as by default.
  [[nodiscard]] virtual std::uint64_t* create_counter() { return nullptr; }
  virtual void destroy_counter(std::uint64_t* /*counter*/) noexcept {}
  /// The stream goes on once the counter is at least `value`.
  virtual void await_counter(std::uint64_t* /*counter*/, std::uint64_t /*value*/,
                             StreamHandle /*stream*/) {}
  /// Whoever sees the value sees all that the stream has written before.
  virtual void set_counter(std::uint64_t* /*counter*/, std::uint64_t /*value*/,
                           StreamHandle /*stream*/) {}

  /// Throws `unavailable` if the current device cannot export memory, as it does by default.
  virtual void require_export();
  /// Whether a drive's use of exported memory can move all of its allocation to the host.
  [[nodiscard]] virtual bool export_may_migrate() { return false; }
  /// Whole pages of device memory. Throws `unavailable` if these cannot be exported.
  [[nodiscard]] virtual DmaBuf export_memory(void* pages, std::size_t size);

  /// The vendor's own storage library; unavailable by default.
  [[nodiscard]] virtual VendorIo& vendor_io();
};

/// The started runtime of a backend, or an `unavailable` error. Defined by the list in backends/.
[[nodiscard]] Runtime& built_in_runtime(Backend backend);

/// The same, but a GPU is unavailable to a child that was forked after
/// its runtime had started.
[[nodiscard]] Runtime& runtime_of(Backend backend);

}  // namespace sluice::detail
