#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "memory/runtime.hpp"
#include "memory/vendor_io.hpp"

namespace sluice::test {

using detail::EventHandle;
using detail::MemoryKind;
using detail::StreamHandle;

/// Makes `runtime` serve `backend` from now on, by means of the linker's --wrap. `runtime` must
/// live until the program ends.
void set_mock_runtime(Backend backend, detail::Runtime& runtime);

/// A mock CUDA runtime with the least forgiving behaviour that a GPU may have. Work in a stream
/// runs only when a thread waits for it or keeps polling it. The CPU faults if it touches device
/// memory. The mock has two devices, and aborts if a call on one device uses a stream, an event or
/// memory of the other.
class SimulatedGpu : public detail::Runtime, public detail::VendorIo {
 public:
  static void install();
  /// Returns null unless `install` has been called.
  static SimulatedGpu* get();

  /// A work item returns false to stay at the head of its stream.
  using Work = std::function<bool()>;
  void enqueue(StreamHandle stream, Work work);
  /// Returns the current contents of `memory`, without running pending work.
  [[nodiscard]] std::string look(const void* memory, std::size_t size);
  /// Blocks all later work in `stream` until `*open` is true.
  void add_gate(StreamHandle stream, std::shared_ptr<std::atomic<bool>> open);
  /// Makes the `nth` copy from now fail.
  void fail_copy(int nth) { copies_until_failure_ = nth; }
  [[nodiscard]] std::size_t pending_work();
  [[nodiscard]] std::size_t device_bytes();
  [[nodiscard]] std::size_t most_bytes_pinned();
  void reset_most_bytes_pinned();

  /// Waits for all streams and blocks other threads' calls meanwhile, as CUDA does when it frees or
  /// unpins memory.
  void stall_all_calls_until_idle();

  /// Returns the devices that have a context. As on CUDA, any call that needs a context creates one
  /// on the calling thread's current device, and a new thread starts on device 0.
  [[nodiscard]] std::set<int> contexts();
  void forget_contexts();
  /// Starts capturing a graph from `stream`, in CUDA's default capture mode.
  void begin_capture(StreamHandle stream);
  /// Returns false if a call has invalidated the capture.
  [[nodiscard]] bool end_capture();
  /// Destroys all streams and events, and unpins all memory. Using any of them afterwards aborts.
  void reset();

  /// While this flag is set, a read-only mapping that this thread pins keeps its current bytes, as
  /// a file's pinned pages do after they have left the page cache.
  static inline thread_local bool keeps_pinned_bytes = false;

  int devices = 2;
  bool exports = true;
  /// If true, allocations of device memory fail.
  std::atomic<bool> is_full = false;
  /// If true, kernels do nothing.
  bool has_broken_kernels = false;
  std::atomic<std::size_t> launches = 0;
  bool exports_migrate = false;
  bool has_counters = true;
  bool concurrent_managed_access = true;
  bool coherent_in_kernels = true;
  /// If true, the CPU can access later allocations, so that enqueued work can be any host code.
  bool cpu_reaches_all_memory = false;
  /// Runs once, in the middle of a read into managed memory.
  std::function<void()> at_next_prefetch;
  /// What the mock cuFile reports: whether there is a driver, and the statistics that a call adds.
  bool direct_driver = false;
  std::optional<Counts> counts_per_call;

  int device_count() override { return devices; }
  int current_device() override { return current_; }
  void set_device(int device) override;
  void end_visit(int /*device*/, int home) override { current_ = home; }
  std::uint64_t context_identity() override { return resets_; }
  int relax_capture_mode() override { return std::exchange(is_relaxed_, 1); }
  void restore_capture_mode(int mode) noexcept override { is_relaxed_ = mode; }
  bool is_capturing(StreamHandle stream) override;
  detail::DeviceInfo describe(int /*device*/) override { return {"simulated", "", "", ""}; }
  int numa_node(int /*device*/) override { return detail::any_node; }
  bool has_concurrent_managed_access(int /*device*/) override { return concurrent_managed_access; }
  bool is_coherent_in_kernels() override { return coherent_in_kernels; }
  void* allocate(MemoryKind kind, std::size_t size) override;
  void release(MemoryKind kind, void* memory) noexcept override;
  std::size_t free_device_bytes() override { return std::size_t{1} << 30; }
  detail::Location locate(const void* pointer) override;
  detail::Extent allocation_around(const void* pointer) override;
  void pin(void* memory, std::size_t size, detail::Access access) override;
  void unpin(void* memory) noexcept override;
  StreamHandle create_stream() override;
  void destroy_stream(StreamHandle stream) noexcept override;
  void copy(void* to, const void* from, std::size_t size, StreamHandle stream) override;
  void fill(void* memory, std::byte value, std::size_t size, StreamHandle stream) override;
  void prefetch(const void* /*memory*/, std::size_t /*size*/, std::optional<int> /*device*/,
                StreamHandle /*stream*/) override {
    if (at_next_prefetch) std::exchange(at_next_prefetch, nullptr)();
  }
  bool is_known_idle(StreamHandle stream) override;
  void wait_for_stream(StreamHandle stream) override;
  void wait_for_device() override;
  EventHandle create_event() override;
  void destroy_event(EventHandle event) noexcept override;
  void record(EventHandle event, StreamHandle stream) override;
  bool has_happened(EventHandle event) override;
  void copy_pitched(Direction direction, const detail::PitchedCopy& memory, std::byte* packed,
                    StreamHandle stream) override;
  void await_event(EventHandle event, StreamHandle stream) override;
  detail::LoadedKernels load_kernels() override;
  /// Runs the kernel's real code, one thread at a time, when the stream reaches the launch.
  void launch(const detail::LoadedKernels& kernels, detail::Kernel kernel, unsigned teams,
              std::span<const std::byte> arguments, StreamHandle stream) override;
  std::uint64_t* create_counter() override;
  void destroy_counter(std::uint64_t* counter) noexcept override;
  void await_counter(std::uint64_t* counter, std::uint64_t value, StreamHandle stream) override;
  void set_counter(std::uint64_t* counter, std::uint64_t value, StreamHandle stream) override;

  void require_export() override;
  bool export_may_migrate() override { return exports_migrate; }
  /// Returns a mock dma-buf, whose offset is the address of the backing memory.
  detail::DmaBuf export_memory(void* pages, std::size_t size) override;

  VendorIo& vendor_io() override { return *this; }
  std::unique_ptr<File> open(int fd, const std::string& name) override;
  std::shared_ptr<void> register_buffer(void* memory, std::size_t size) override;
  bool has_direct_driver() override { return direct_driver; }
  std::optional<Counts> counts(Direction direction) override;

 protected:
  /// Maps the host memory that backs an allocation.
  virtual std::byte* map_backing(MemoryKind kind, std::size_t size);
  virtual void unmap_backing(MemoryKind kind, std::byte* backing, std::size_t size) noexcept;
  /// The caller holds `mutex_`.
  std::byte* backing_of(const void* pointer);

  std::recursive_mutex mutex_;

 private:
  class VendorFile;
  using Queue = std::deque<Work>;
  struct Region {
    std::size_t size;
    MemoryKind kind;
    /// The host memory that holds the region's bytes.
    std::byte* backing;
    int device = current_;
    bool is_pinning = false;
    std::vector<std::byte> kept_bytes{};
  };
  struct Mark {
    StreamHandle stream = nullptr;
    std::shared_ptr<bool> passed = std::make_shared<bool>(true);
    int device = current_;
  };

  std::map<const std::byte*, Region>::iterator region_of(const void* pointer);
  static bool step(Queue& queue);
  /// Redirects `pointer` to the backing memory. Aborts unless a kernel on the current device can
  /// access the memory.
  template <class Value>
  void translate(Value*& pointer);
  /// Advances all streams that wait for the host, since such streams may also wait for each other.
  void run_streams_with_counters();
  /// Each call that needs a context begins with this function or with `use_context_unsafely`. The
  /// caller holds `mutex_`.
  void use_context();
  /// The caller holds `mutex_`.
  void require_on_current(StreamHandle stream, std::initializer_list<const void*> memory);
  /// Like `use_context`, for a call that CUDA forbids on all threads during a graph capture.
  void use_context_unsafely();

  static inline thread_local int current_ = 0;
  static inline thread_local int is_relaxed_ = 0;
  std::set<int> contexts_;
  std::optional<StreamHandle> captured_;
  bool is_capture_valid_ = true;
  std::atomic<std::uint64_t> resets_ = 0;
  std::set<StreamHandle> ended_streams_;

  std::map<const std::byte*, Region> regions_;
  std::map<StreamHandle, Queue> streams_;
  /// How many signals each stream has yet to give.
  std::map<StreamHandle, std::size_t> signals_due_;
  std::map<EventHandle, std::unique_ptr<Mark>> events_;
  /// Counters stay in this map after a reset.
  std::map<std::uint64_t*, std::unique_ptr<std::uint64_t>> counters_;
  /// A stream's handle points to its device.
  std::list<int> stream_identities_;
  std::atomic<int> copies_until_failure_ = 0;
  std::size_t bytes_pinned_ = 0;
  std::size_t most_bytes_pinned_ = 0;
  Counts counts_;
};

}  // namespace sluice::test
