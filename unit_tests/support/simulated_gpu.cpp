#include "support/simulated_gpu.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <thread>

#include "base/descriptor.hpp"
#include "base/fail.hpp"
#include "base/sizes.hpp"
#include "kernels/block_checksums.hpp"
#include "kernels/deflate_decoder.hpp"
#include "kernels/deflate_encoder.hpp"
#include "kernels/deflate_gather.hpp"
#include "kernels/serial_team.hpp"
#include "kernels/strided_copy.hpp"

namespace sluice::test {
namespace {

SimulatedGpu* installed = nullptr;
constinit std::array<std::atomic<detail::Runtime*>, 3> mock_runtimes{};

std::byte* map_anonymous(std::size_t size, int protection) {
  void* memory = mmap(nullptr, size, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) detail::fail(ErrorKind::out_of_memory, "no room for {} bytes", size);
  return static_cast<std::byte*>(memory);
}

/// Aborts instead of throwing, since the library treats some exceptions as a reason to fall back.
void require_device(int owner, int current, const char* what) {
  if (owner == current) return;
  fmt::print(stderr, "{} of device {} was used on device {}\n", what, owner, current);
  std::abort();
}

/// The team's threads run in reverse order, which exposes a missing barrier between two threads.
using Team = detail::kernels::SerialTeam<true>;

/// Shared memory starts with garbage, as if left by an earlier kernel.
template <class Shared>
std::unique_ptr<Shared> used_memory() {
  auto shared = std::make_unique<Shared>();
  std::memset(static_cast<void*>(shared.get()), 0xa5, sizeof(Shared));
  return shared;
}

template <class Arguments>
Arguments arguments_in(std::span<const std::byte> bytes) {
  Arguments arguments;
  if (bytes.size() != sizeof arguments) std::abort();
  std::memcpy(&arguments, bytes.data(), sizeof arguments);
  return arguments;
}

}  // namespace

void set_mock_runtime(Backend backend, detail::Runtime& runtime) {
  mock_runtimes.at(static_cast<std::size_t>(backend)) = &runtime;
}

detail::Runtime& real_runtime(Backend backend) asm("__real_" SLUICE_BUILT_IN_RUNTIME);
detail::Runtime& wrapped_runtime(Backend backend) asm("__wrap_" SLUICE_BUILT_IN_RUNTIME);

detail::Runtime& wrapped_runtime(Backend backend) {
  detail::Runtime* mock_runtime = mock_runtimes.at(static_cast<std::size_t>(backend));
  return mock_runtime != nullptr ? *mock_runtime : real_runtime(backend);
}

class SimulatedGpu::VendorFile : public File {
 public:
  VendorFile(SimulatedGpu& gpu, int fd) : gpu_(gpu), name_("/proc/self/fd/" + std::to_string(fd)) {}

  std::size_t move(Direction direction, std::byte* base, std::size_t within, std::size_t size,
                   std::uint64_t offset) override {
    const std::lock_guard lock(gpu_.mutex_);
    // Reopens the file, because the given descriptor may have O_DIRECT, which cuFile works around.
    const detail::Descriptor file(
        ::open(name_.c_str(), direction == Direction::read ? O_RDONLY : O_RDWR));
    gpu_.require_on_current(nullptr, {base + within});
    std::byte* memory = gpu_.backing_of(base + within);
    const ssize_t moved = direction == Direction::read
                              ? pread(file.get(), memory, size, static_cast<off_t>(offset))
                              : pwrite(file.get(), memory, size, static_cast<off_t>(offset));
    if (moved < 0) detail::fail_system(ErrorKind::io, errno, "the simulated cuFile failed");
    gpu_.counts_.direct += gpu_.counts_per_call.value_or(Counts{}).direct;
    gpu_.counts_.bounced += gpu_.counts_per_call.value_or(Counts{}).bounced;
    return static_cast<std::size_t>(moved);
  }

 private:
  SimulatedGpu& gpu_;
  std::string name_;
};

void SimulatedGpu::install() {
  installed = new SimulatedGpu;
  set_mock_runtime(Backend::cuda, *installed);
}

SimulatedGpu* SimulatedGpu::get() { return installed; }

void SimulatedGpu::use_context() { contexts_.insert(current_); }

void SimulatedGpu::use_context_unsafely() {
  use_context();
  if (is_relaxed_ == 0) is_capture_valid_ = false;
}

void SimulatedGpu::require_on_current(StreamHandle stream,
                                      std::initializer_list<const void*> memory) {
  if (stream != nullptr) require_device(*static_cast<const int*>(stream), current_, "a stream");
  for (const void* pointer : memory) {
    const auto region = region_of(pointer);
    if (region != regions_.end() && region->second.kind == MemoryKind::device)
      require_device(region->second.device, current_, "memory");
  }
}

void SimulatedGpu::set_device(int device) {
  const std::lock_guard lock(mutex_);
  current_ = device;
  use_context();
}

std::set<int> SimulatedGpu::contexts() {
  const std::lock_guard lock(mutex_);
  return contexts_;
}

void SimulatedGpu::forget_contexts() {
  const std::lock_guard lock(mutex_);
  contexts_.clear();
}

void SimulatedGpu::begin_capture(StreamHandle stream) {
  const std::lock_guard lock(mutex_);
  captured_ = stream;
  is_capture_valid_ = true;
}

bool SimulatedGpu::end_capture() {
  const std::lock_guard lock(mutex_);
  captured_.reset();
  return is_capture_valid_;
}

bool SimulatedGpu::is_capturing(StreamHandle stream) {
  const std::lock_guard lock(mutex_);
  use_context();
  return captured_ == stream;
}

void SimulatedGpu::reset() {
  const std::lock_guard lock(mutex_);
  ++resets_;
  for (int& stream : stream_identities_) ended_streams_.insert(&stream);
  streams_.clear();
  signals_due_.clear();
  events_.clear();
  std::erase_if(regions_, [](const auto& region) { return region.second.is_pinning; });
  bytes_pinned_ = 0;
}

std::map<const std::byte*, SimulatedGpu::Region>::iterator SimulatedGpu::region_of(
    const void* pointer) {
  const auto* address = static_cast<const std::byte*>(pointer);
  auto after = regions_.upper_bound(address);
  if (after == regions_.begin()) return regions_.end();
  --after;
  return address < after->first + after->second.size ? after : regions_.end();
}

std::byte* SimulatedGpu::backing_of(const void* pointer) {
  auto* address = static_cast<std::byte*>(const_cast<void*>(pointer));
  const auto region = region_of(pointer);
  return region == regions_.end() ? address : region->second.backing + (address - region->first);
}

std::byte* SimulatedGpu::map_backing(MemoryKind /*kind*/, std::size_t size) {
  return map_anonymous(size, PROT_READ | PROT_WRITE);
}

void SimulatedGpu::unmap_backing(MemoryKind /*kind*/, std::byte* backing,
                                 std::size_t size) noexcept {
  munmap(backing, size);
}

void SimulatedGpu::require_export() {
  if (!exports) Runtime::require_export();
}

detail::DmaBuf SimulatedGpu::export_memory(void* pages, std::size_t size) {
  if ((detail::address_of(pages) | size) % detail::page_size() != 0)
    detail::fail(ErrorKind::runtime, "the simulated GPU exports whole pages only");
  const std::lock_guard lock(mutex_);
  require_on_current(nullptr, {pages});
  return {{}, detail::address_of(backing_of(pages))};
}

void* SimulatedGpu::allocate(MemoryKind kind, std::size_t size) {
  if (kind == MemoryKind::device && is_full)
    detail::fail(ErrorKind::out_of_memory, "the simulated GPU is full");
  std::byte* backing = map_backing(kind, size);
  std::byte* address = kind == MemoryKind::pinned || cpu_reaches_all_memory
                           ? backing
                           : map_anonymous(size, PROT_NONE);
  const std::lock_guard lock(mutex_);
  use_context_unsafely();
  regions_[address] = {size, kind, backing};
  return address;
}

void SimulatedGpu::release(MemoryKind kind, void* memory) noexcept {
  const std::lock_guard lock(mutex_);
  use_context_unsafely();
  const auto region = region_of(memory);
  if (region->second.backing != memory) munmap(memory, region->second.size);
  unmap_backing(kind, region->second.backing, region->second.size);
  regions_.erase(region);
}

detail::Location SimulatedGpu::locate(const void* pointer) {
  const std::lock_guard lock(mutex_);
  const auto region = region_of(pointer);
  if (region == regions_.end()) return {};
  return {region->second.kind, region->second.device};
}

detail::Extent SimulatedGpu::allocation_around(const void* pointer) {
  const std::lock_guard lock(mutex_);
  const auto region = region_of(pointer);
  if (region == regions_.end()) return {};
  return {detail::address_of(region->first), region->second.size};
}

void SimulatedGpu::pin(void* memory, std::size_t size, detail::Access access) {
  const std::lock_guard lock(mutex_);
  use_context_unsafely();
  auto* address = static_cast<std::byte*>(memory);
  if (region_of(address) != regions_.end() || region_of(address + size - 1) != regions_.end()) {
    detail::fail(ErrorKind::runtime, "the simulated GPU has pinned this memory already");
  }
  Region& region = regions_[address] = {size, MemoryKind::pinned, address, current_, true};
  if (keeps_pinned_bytes && access == detail::Access::read_only) {
    region.kept_bytes.assign(address, address + size);
    region.backing = region.kept_bytes.data();
  }
  most_bytes_pinned_ = std::max(most_bytes_pinned_, bytes_pinned_ += size);
}

void SimulatedGpu::unpin(void* memory) noexcept {
  const std::lock_guard lock(mutex_);
  use_context_unsafely();
  const auto region = region_of(memory);
  if (region == regions_.end()) std::abort();
  bytes_pinned_ -= region->second.size;
  regions_.erase(region);
}

std::size_t SimulatedGpu::most_bytes_pinned() {
  const std::lock_guard lock(mutex_);
  return most_bytes_pinned_;
}

void SimulatedGpu::reset_most_bytes_pinned() {
  const std::lock_guard lock(mutex_);
  most_bytes_pinned_ = bytes_pinned_;
}

StreamHandle SimulatedGpu::create_stream() {
  const std::lock_guard lock(mutex_);
  use_context();
  return &stream_identities_.emplace_back(current_);
}

void SimulatedGpu::destroy_stream(StreamHandle stream) noexcept {
  const std::lock_guard lock(mutex_);
  use_context();
  if (ended_streams_.contains(stream)) std::abort();
  streams_.erase(stream);
}

void SimulatedGpu::enqueue(StreamHandle stream, Work work) {
  const std::lock_guard lock(mutex_);
  use_context();
  if (ended_streams_.contains(stream)) std::abort();
  if (captured_ == stream) is_capture_valid_ = false;
  streams_[stream].push_back(std::move(work));
}

std::string SimulatedGpu::look(const void* memory, std::size_t size) {
  const std::lock_guard lock(mutex_);
  return {reinterpret_cast<const char*>(backing_of(memory)), size};
}

bool SimulatedGpu::step(Queue& queue) {
  if (queue.empty() || !queue.front()()) return false;
  queue.pop_front();
  return true;
}

void SimulatedGpu::add_gate(StreamHandle stream, std::shared_ptr<std::atomic<bool>> open) {
  enqueue(stream, [gate = std::move(open)] { return gate->load(); });
}

void SimulatedGpu::copy(void* to, const void* from, std::size_t size, StreamHandle stream) {
  if (copies_until_failure_ > 0 && --copies_until_failure_ == 0) {
    detail::fail(ErrorKind::runtime, "the simulated GPU cannot copy");
  }
  {
    const std::lock_guard lock(mutex_);
    require_on_current(stream, {to, from});
    for (const void* start : {static_cast<const void*>(to), from}) {
      if (size > 0 &&
          region_of(start) != region_of(static_cast<const std::byte*>(start) + size - 1))
        detail::fail(ErrorKind::runtime, "the simulated GPU cannot copy across allocations");
    }
  }
  enqueue(stream, [this, to, from, size] {
    std::memcpy(backing_of(to), backing_of(from), size);
    return true;
  });
}

void SimulatedGpu::copy_pitched(Direction direction, const detail::PitchedCopy& memory,
                                std::byte* packed, StreamHandle stream) {
  const bool has_planes = memory.planes > 1;
  if (memory.row_pitch < memory.width ||
      (has_planes && memory.plane_pitch % memory.row_pitch != 0) ||
      (has_planes && memory.plane_pitch < memory.rows * memory.row_pitch)) {
    detail::fail(ErrorKind::runtime, "the simulated GPU refuses these pitches");
  }
  Runtime::copy_pitched(direction, memory, packed, stream);
}

void SimulatedGpu::await_event(EventHandle event, StreamHandle stream) {
  const std::lock_guard lock(mutex_);
  require_on_current(stream, {});
  enqueue(stream, [this, mark = *events_.at(event)] {
    while (!*mark.passed && step(streams_[mark.stream])) {
    }
    return *mark.passed;
  });
}

detail::LoadedKernels SimulatedGpu::load_kernels() {
  const std::lock_guard lock(mutex_);
  use_context_unsafely();
  return {create_stream()};
}

template <class Value>
void SimulatedGpu::translate(Value*& pointer) {
  if (region_of(pointer) == regions_.end()) std::abort();
  require_on_current(nullptr, {pointer});
  pointer = reinterpret_cast<Value*>(backing_of(pointer));
}

void SimulatedGpu::launch(const detail::LoadedKernels& kernels, detail::Kernel kernel,
                          unsigned teams, std::span<const std::byte> arguments,
                          StreamHandle stream) {
  using namespace detail::kernels;
  const std::lock_guard lock(mutex_);
  require_on_current(stream, {});
  // A kernel's handle is a stream handle, which identifies the device and reveals a reset.
  require_on_current(kernels.front(), {});
  if (teams == 0 || ended_streams_.contains(kernels.front())) std::abort();
  ++launches;
  const auto run_teams = [&](auto run_team) {
    enqueue(stream, [teams = has_broken_kernels ? 0 : teams, run_team] {
      for (unsigned number = teams; number-- > 0;) run_team(Team{number});
      return true;
    });
  };
  if (kernel == detail::Kernel::strided_copy) {
    auto own = arguments_in<CopyArguments>(arguments);
    for (unsigned number = 0; number < teams / own.teams_for_copy; ++number) {
      CopyArguments::Copy& copy = own.copies[number];
      translate(copy.to);
      translate(copy.from);
      if (own.unit_bytes == 0) translate(copy.error_offset);
    }
    return run_teams([own](Team team) { strided_copy(team, own); });
  }
  if (kernel != detail::Kernel::block_checksums) {
    auto own = arguments_in<DeflateArguments>(arguments);
    for (unsigned number = 0; number == 0 || own.chunks[number - 1].end_team < teams; ++number) {
      DeflateChunk& chunk = own.chunks[number];
      translate(chunk.values);
      translate(chunk.results);
      if (chunk.stored != nullptr) translate(chunk.stored);
      if (chunk.workspace != nullptr) translate(chunk.workspace);
    }
    return run_teams([own, kernel](Team team) {
      if (kernel == detail::Kernel::gather_blocks) return gather_blocks(team, own);
      if (kernel == detail::Kernel::deflate_blocks)
        return deflate_blocks(team, own, *used_memory<deflate::EncoderMemory>());
      inflate_blocks(team, own, *used_memory<deflate::DecoderMemory>());
    });
  }
  auto own = arguments_in<ChecksumArguments>(arguments);
  for (unsigned number = 0; number == 0 || own.entries[number - 1].end_team < teams; ++number) {
    translate(own.entries[number].blocks.first);
    translate(own.entries[number].blocks.checksums);
  }
  run_teams([own](Team team) { block_checksums(team, own, *used_memory<ChecksumSharedMemory>()); });
}

std::size_t SimulatedGpu::device_bytes() {
  const std::lock_guard lock(mutex_);
  std::size_t bytes = 0;
  for (const auto& [address, region] : regions_)
    bytes += region.kind == MemoryKind::device ? region.size : 0;
  return bytes;
}

std::uint64_t* SimulatedGpu::create_counter() {
  if (!has_counters) return nullptr;
  auto counter = std::make_unique<std::uint64_t>();
  std::uint64_t* address = counter.get();
  const std::lock_guard lock(mutex_);
  counters_[address] = std::move(counter);
  return address;
}

void SimulatedGpu::destroy_counter(std::uint64_t* counter) noexcept {
  const std::lock_guard lock(mutex_);
  counters_.erase(counter);
}

void SimulatedGpu::await_counter(std::uint64_t* counter, std::uint64_t value, StreamHandle stream) {
  enqueue(stream, [=] { return std::atomic_ref(*counter).load() >= value; });
}

void SimulatedGpu::set_counter(std::uint64_t* counter, std::uint64_t value, StreamHandle stream) {
  const std::lock_guard lock(mutex_);
  ++signals_due_[stream];
  enqueue(stream, [this, counter, value, stream] {
    std::atomic_ref(*counter).store(value);
    --signals_due_[stream];
    return true;
  });
}

void SimulatedGpu::run_streams_with_counters() {
  for (const auto& [stream, due] : signals_due_) {
    while (due > 0 && step(streams_[stream])) {
    }
  }
}

void SimulatedGpu::stall_all_calls_until_idle() {
  const std::lock_guard lock(mutex_);
  wait_for_device();
}

void SimulatedGpu::fill(void* memory, std::byte value, std::size_t size, StreamHandle stream) {
  const std::lock_guard lock(mutex_);
  require_on_current(stream, {memory});
  enqueue(stream, [this, memory, value, size] {
    std::fill_n(backing_of(memory), size, value);
    return true;
  });
}

bool SimulatedGpu::is_known_idle(StreamHandle stream) {
  const std::lock_guard lock(mutex_);
  use_context_unsafely();
  return !streams_.contains(stream) || streams_[stream].empty();
}

void SimulatedGpu::wait_for_stream(StreamHandle stream) {
  for (;; std::this_thread::yield()) {
    const std::lock_guard lock(mutex_);
    use_context_unsafely();
    if (captured_ == stream) is_capture_valid_ = false;
    run_streams_with_counters();
    // A device-wide wait may reach a stream that has been destroyed meanwhile.
    const auto found = streams_.find(stream);
    if (found == streams_.end()) return;
    while (step(found->second)) {
    }
    if (found->second.empty()) return;
  }
}

void SimulatedGpu::wait_for_device() {
  std::vector<StreamHandle> all;
  {
    const std::lock_guard lock(mutex_);
    for (const auto& [stream, queue] : streams_) all.push_back(stream);
  }
  for (StreamHandle stream : all) wait_for_stream(stream);
}

std::size_t SimulatedGpu::pending_work() {
  const std::lock_guard lock(mutex_);
  std::size_t count = 0;
  for (const auto& [stream, queue] : streams_) count += queue.size();
  return count;
}

EventHandle SimulatedGpu::create_event() {
  auto mark = std::make_unique<Mark>();
  EventHandle event = mark.get();
  const std::lock_guard lock(mutex_);
  use_context();
  events_[event] = std::move(mark);
  return event;
}

void SimulatedGpu::destroy_event(EventHandle event) noexcept {
  const std::lock_guard lock(mutex_);
  use_context();
  if (events_.erase(event) == 0) std::abort();
}

void SimulatedGpu::record(EventHandle event, StreamHandle stream) {
  const std::lock_guard lock(mutex_);
  require_on_current(stream, {});
  require_device(events_.at(event)->device, current_, "an event");
  Mark& mark = *events_.at(event) = {stream, std::make_shared<bool>(false)};
  enqueue(stream, [passed = mark.passed] { return *passed = true; });
}

bool SimulatedGpu::has_happened(EventHandle event) {
  const std::lock_guard lock(mutex_);
  use_context_unsafely();
  const Mark& mark = *events_.at(event);
  if (*mark.passed) return true;
  step(streams_[mark.stream]);
  run_streams_with_counters();
  return false;
}

std::unique_ptr<detail::VendorIo::File> SimulatedGpu::open(int fd, const std::string& /*name*/) {
  return std::make_unique<VendorFile>(*this, fd);
}

std::shared_ptr<void> SimulatedGpu::register_buffer(void* memory, std::size_t /*size*/) {
  return {memory, [this](void*) {
            const std::lock_guard lock(mutex_);
            use_context_unsafely();
          }};
}

std::optional<detail::VendorIo::Counts> SimulatedGpu::counts(Direction /*direction*/) {
  const std::lock_guard lock(mutex_);
  return counts_per_call ? std::optional(counts_) : std::nullopt;
}

}  // namespace sluice::test
