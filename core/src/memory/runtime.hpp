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
/// `registers` is for a mapping of another device's registers, which the GPU writes to.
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

/// Whether the CPU and Linux may access the space at any time. This is false for managed memory,
/// which Sluice accesses only through its runtime.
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

/// Device memory that is exported as a dma-buf, which Linux can hand to another device.
struct DmaBuf {
  Descriptor fd;
  /// The offset of the first requested page. A runtime may export the whole allocation.
  std::uint64_t offset = 0;
};

/// One copy of a batch, whose copies may run in any order.
struct Copy {
  void* to;
  const void* from;
  std::size_t size;
};

/// The strided side of one 2D or 3D copy: planes of rows of `width` bytes. Pitches are in bytes,
/// and `plane_pitch` is a multiple of `row_pitch`.
struct PitchedCopy {
  std::byte* start = nullptr;
  std::size_t width = 0;
  std::size_t rows = 1;
  std::size_t row_pitch = 0;
  std::size_t planes = 1;
  std::size_t plane_pitch = 0;

  [[nodiscard]] std::size_t bytes() const { return width * rows * planes; }

  /// Calls `visit(row, packed_offset)` for each row. `packed_offset` is the size of all earlier
  /// rows.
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
/// The names in kernels/entry_points.cu, in the order of `Kernel`.
inline constexpr std::array kernel_names{"sluice_strided_copy", "sluice_block_checksums",
                                         "sluice_deflate_blocks", "sluice_gather_blocks",
                                         "sluice_inflate_blocks"};
/// The runtime's handle for each kernel. The handles are valid until the device is reset.
using LoadedKernels = std::array<void*, kernel_names.size()>;

/// The interface that each backend implements. Calls act on the calling thread's current device,
/// and throw `Error`. A failed call clears the vendor runtime's last error, so that the program's
/// next launch does not report it.
class Runtime {
 public:
  Runtime() = default;
  Runtime(const Runtime&) = delete;
  Runtime& operator=(const Runtime&) = delete;
  virtual ~Runtime() = default;

  [[nodiscard]] virtual int device_count() = 0;
  [[nodiscard]] virtual int current_device() = 0;
  /// On CUDA this creates a context on the device, which takes about 0.5 GiB of its memory.
  virtual void set_device(int device) = 0;
  /// Makes another device current until `end_visit`, which returns to the device `home` without
  /// creating a context there.
  virtual void visit_device(int device) { set_device(device); }
  virtual void end_visit(int /*device*/, int home) { set_device(home); }
  /// Returns a value that changes when the current device is reset. A reset destroys the device's
  /// streams and events, and unpins its host memory.
  [[nodiscard]] virtual std::uint64_t context_identity() { return 0; }

  /// Makes the calling thread's calls independent of any graph that the program is capturing. By
  /// default, many calls would invalidate the capture. Pass the result to `restore_capture_mode`.
  [[nodiscard]] virtual int relax_capture_mode() { return 0; }
  virtual void restore_capture_mode(int /*mode*/) noexcept {}
  /// Whether the stream's work is being recorded into a graph, instead of being run.
  [[nodiscard]] virtual bool is_capturing(StreamHandle /*stream*/) { return false; }

  [[nodiscard]] virtual DeviceInfo describe(int device) = 0;
  [[nodiscard]] virtual int numa_node(int device) = 0;

  /// Without concurrent managed access, the host faults if it touches managed memory while any
  /// kernel runs.
  [[nodiscard]] virtual bool has_concurrent_managed_access(int /*device*/) { return true; }
  /// Whether all memory that a running kernel accesses is coherent: the kernel sees the writes of
  /// the host and of other devices, and they see its writes. If false, only this runtime's pinned
  /// memory is coherent.
  [[nodiscard]] virtual bool is_coherent_in_kernels() { return true; }

  [[nodiscard]] virtual void* allocate(MemoryKind kind, std::size_t size) = 0;
  virtual void release(MemoryKind kind, void* memory) noexcept = 0;
  [[nodiscard]] virtual std::size_t free_device_bytes() = 0;
  [[nodiscard]] virtual Location locate(const void* pointer) = 0;
  /// Returns an address range in which `locate` gives the same result as for `pointer`. The default
  /// is an empty range.
  [[nodiscard]] virtual Extent allocation_around(const void* /*pointer*/) { return {}; }
  virtual void pin(void* memory, std::size_t size, Access access) = 0;
  /// Returns the address at which kernels access pinned host memory.
  [[nodiscard]] virtual void* device_address(void* pinned) { return pinned; }
  /// May wait for all work on the device.
  virtual void unpin(void* memory) noexcept = 0;

  /// Creates a stream that does not synchronize with the default stream.
  [[nodiscard]] virtual StreamHandle create_stream() = 0;
  virtual void destroy_stream(StreamHandle stream) noexcept = 0;
  virtual void copy(void* to, const void* from, std::size_t size, StreamHandle stream) = 0;
  /// Enqueues a batch of copies. The default calls `copy` for each.
  virtual void copy_many(std::span<const Copy> copies, StreamHandle stream);
  /// Copies from the contiguous buffer `packed` to `memory` for a read, and the other way for a
  /// write. The default calls `copy` for each row.
  virtual void copy_pitched(Direction direction, const PitchedCopy& memory, std::byte* packed,
                            StreamHandle stream);
  virtual void fill(void* memory, std::byte value, std::size_t size, StreamHandle stream) = 0;
  /// Moves managed memory to `device`, or to the host if there is none. A hint only.
  virtual void prefetch(const void* memory, std::size_t size, std::optional<int> device,
                        StreamHandle stream) = 0;
  /// Whether the stream is idle, which saves the caller an event. A backend may always return
  /// false.
  [[nodiscard]] virtual bool is_known_idle(StreamHandle /*stream*/) { return false; }
  virtual void wait_for_stream(StreamHandle stream) = 0;
  virtual void wait_for_device() = 0;

  [[nodiscard]] virtual EventHandle create_event() = 0;
  virtual void destroy_event(EventHandle event) noexcept = 0;
  virtual void record(EventHandle event, StreamHandle stream) = 0;
  [[nodiscard]] virtual bool has_happened(EventHandle event) = 0;
  /// Makes the stream's later work wait for the event's most recent recording.
  virtual void await_event(EventHandle event, StreamHandle stream) = 0;

  /// Loads the kernels. Throws `unavailable` if this build has none for the current device, as the
  /// default does. Loading may wait for all work on the device, but later launches never do.
  [[nodiscard]] virtual LoadedKernels load_kernels();
  /// `arguments` is the kernel's one parameter.
  virtual void launch(const LoadedKernels& /*kernels*/, Kernel /*kernel*/, unsigned /*teams*/,
                      std::span<const std::byte> /*arguments*/, StreamHandle /*stream*/) {}

  // A counter is a word that both the host and streams can access. They use it to wait for each
  // other.

  /// Returns null if the current device's streams cannot wait for a counter, as the default does.
  [[nodiscard]] virtual std::uint64_t* create_counter() { return nullptr; }
  virtual void destroy_counter(std::uint64_t* /*counter*/) noexcept {}
  /// Makes the stream wait until the counter is at least `value`.
  virtual void await_counter(std::uint64_t* /*counter*/, std::uint64_t /*value*/,
                             StreamHandle /*stream*/) {}
  /// Makes the stream store `value`. A thread that sees the value also sees the stream's earlier
  /// writes.
  virtual void set_counter(std::uint64_t* /*counter*/, std::uint64_t /*value*/,
                           StreamHandle /*stream*/) {}

  /// Throws `unavailable` if the current device cannot export memory, as it does by default.
  virtual void require_export();
  /// Whether a drive's use of exported memory can move all of its allocation to the host.
  [[nodiscard]] virtual bool export_may_migrate() { return false; }
  /// Exports whole pages of device memory. Throws `unavailable` if they cannot be exported.
  [[nodiscard]] virtual DmaBuf export_memory(void* pages, std::size_t size);

  /// Returns the vendor's storage library (cuFile or hipFile). The default throws `unavailable`.
  [[nodiscard]] virtual VendorIo& vendor_io();
};

/// Returns the initialized runtime of a backend, or throws `unavailable`. Defined in
/// backends/backends.cpp.
[[nodiscard]] Runtime& built_in_runtime(Backend backend);

/// Like `built_in_runtime`, but also throws `unavailable` for a GPU backend in a child that was
/// forked after the runtime had started.
[[nodiscard]] Runtime& runtime_of(Backend backend);

}  // namespace sluice::detail
