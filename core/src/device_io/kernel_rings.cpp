#include "device_io/kernel_rings.hpp"

#include <algorithm>
#include <map>
#include <mutex>

#include "base/fail.hpp"
#include "base/process.hpp"
#include "base/workers.hpp"
#include "nvme/software/start.hpp"

namespace sluice::detail {
namespace {

using nvme::page_bytes;

constexpr unsigned usual_depth = 256;
constexpr std::size_t usual_round_bytes = 512 * kib;

NvmeDrive* drive_of(StorageState& storage) {
  const Volume& volume = storage.volume;
  return volume.cached_file() == nullptr ? dynamic_cast<NvmeDrive*>(volume.sole_drive()) : nullptr;
}

/// Shares pinned memory between readers. A runtime can pin a page only once, and all readers need
/// the same doorbells and the same edge flags.
class SharedPinnings {
 public:
  std::shared_ptr<Pinning> share(Device device, std::span<std::uint32_t> words, Access access) {
    const std::lock_guard lock(mutex_);
    std::weak_ptr<Pinning>& known = by_place_[{device.runtime, words.data()}];
    if (auto pinning = known.lock()) return pinning;
    // Touch every page: sluice.ko maps a page at its first use, and a runtime pins only mapped
    // pages.
    for (std::size_t word = 0; word < words.size(); word += page_bytes / sizeof(std::uint32_t))
      (void)load_relaxed(&words[word]);
    const std::size_t lead = address_of(words.data()) % page_size();
    auto pinning =
        std::make_shared<Pinning>(device, reinterpret_cast<std::byte*>(words.data()) - lead,
                                  lead + words.size_bytes(), access);
    known = pinning;
    return pinning;
  }

 private:
  std::mutex mutex_;
  std::map<std::pair<Runtime*, void*>, std::weak_ptr<Pinning>> by_place_;
};

std::span<std::uint32_t> all_edge_flags() {
  const Pages& flags = EdgeParty::flags();
  return {reinterpret_cast<std::uint32_t*>(flags.data()), flags.size() / sizeof(std::uint32_t)};
}

}  // namespace

KernelRings::Layout::Layout(const NvmeDrive* drive, const KernelOptions& options)
    : slots((options.depth != 0 ? options.depth : usual_depth) + 1),
      bounce_bytes(static_cast<std::uint32_t>(round_up(
          options.round_bytes != 0 ? options.round_bytes : usual_round_bytes, page_bytes))) {
  if (drive != nullptr) {
    // A ring that fits one page always has consecutive bus addresses.
    constexpr std::uint32_t slots_in_a_page = page_bytes / sizeof(nvme::Submission);
    slots = std::min({slots, slots_in_a_page, drive->controller().identity().max_queue_entries});
    bounce_bytes = static_cast<std::uint32_t>(round_up(bounce_bytes, drive->block_size()));
  }
  completions = round_up(slots * sizeof(nvme::Submission), page_bytes);
  lists = completions + round_up(slots * sizeof(nvme::Completion), page_bytes);
  bounce =
      lists + round_up(std::size_t{slots - 1} * list_entries_per_command * sizeof(std::uint64_t),
                       page_bytes);
  ring_bytes = bounce + bounce_bytes;
}

std::size_t KernelRings::rings_that_fit(const KernelOptions& options) const {
  if (reservation_.size() >= Layout::first_ring + layout_.ring_bytes)
    return std::min<std::size_t>(options.rings,
                                 (reservation_.size() - Layout::first_ring) / layout_.ring_bytes);
  fail(ErrorKind::out_of_memory,
       "a KernelReader or a CachedArray may pin half of what others have left of the pinned limit, "
       "which is too little for a ring of {} bytes; raise it with set_pinned_limit",
       layout_.ring_bytes);
}

KernelRings::KernelRings(StorageState& storage, Device device, const KernelOptions& options)
    : target_(drive_of(storage)),
      layout_(target_, options),
      reservation_(Layout::first_ring + options.rings * layout_.ring_bytes),
      pages_(Pages::anonymous(Layout::first_ring + rings_that_fit(options) * layout_.ring_bytes,
                              device.numa_node())),
      pinning_(device, pages_.data(), pages_.size(), Access::read_write),
      for_kernel_(static_cast<std::byte*>(pinning_.kernel_address(pages_.data()))) {
  pages_.keep_from_children();
  if (target_ == nullptr) start_software_controller(storage, options.rings);
  nvme::Transport& transport = target_->controller().transport();
  if (!own_target_ && device != Device::current(Backend::host))
    doorbells_ =
        process_wide<SharedPinnings>().share(device, transport.doorbells(), Access::registers);
  if (storage.mode != Mode::read && !target_->writes_parts_of_blocks()) {
    edge_party_.emplace();
    edge_flags_ =
        process_wide<SharedPinnings>().share(device, all_edge_flags(), Access::read_write);
  }
  mapped_.emplace(transport, pages_);
  try {
    create_queues(rings_that_fit(options));
    if (auto* software = dynamic_cast<nvme::SoftwareController*>(&transport)) {
      // Leave one CPU for the thread that waits for the kernel, or runs it on the host.
      const unsigned spare = std::max(default_threads(device.numa_node()), 2U) - 1;
      servers_.emplace(*software, queues_,
                       std::min(options.threads != 0 ? options.threads : spare, count()),
                       device.numa_node(), device == Device::current(Backend::host));
    }
  } catch (...) {
    close();
    throw;
  }
}

void KernelRings::start_software_controller(StorageState& storage, unsigned ring_count) {
  for (const Share& share : storage.volume.shares({})) {
    if (auto* relayed = dynamic_cast<NvmeDrive*>(share.drive)) relayed->controller().require_own();
  }
  // A non-owning pointer, since the session keeps the storage and its volume alive.
  const std::shared_ptr<Volume> volume(std::shared_ptr<void>(), &storage.volume);
  medium_ = std::make_shared<WatchedMedium>(volume, storage.own->mappings.find_large());
  nvme::SoftwareSettings settings{{{medium_}}};
  settings.io_queues = ring_count + 1;
  settings.doorbell_memory = pages_.data();
  settings.writes_parts_of_blocks = true;
  const std::string& name = storage.volume.name();
  own_target_ = std::make_unique<NvmeDrive>(
      name, nvme::start_software_controller(name, std::move(settings)), std::nullopt,
      std::shared_ptr<File>(volume, volume->cached_file()));
  target_ = own_target_.get();
}

void KernelRings::create_queues(std::size_t wanted) {
  for (std::size_t index = 0; index < wanted; ++index) {
    const std::uintptr_t start =
        address_of(pages_.data()) + Layout::first_ring + index * layout_.ring_bytes;
    const auto queue = target_->controller().create_external_queue(
        {mapping()(start), mapping()(start + layout_.completions), layout_.slots});
    if (!queue) break;
    queues_.push_back(*queue);
  }
  if (queues_.empty())
    fail(ErrorKind::unavailable, "{} has no queue to spare for a kernel", target_->name());
}

TeamRing KernelRings::ring(std::uint32_t index) const {
  std::byte* start = for_kernel_ + Layout::first_ring + index * layout_.ring_bytes;
  const nvme::Registers& registers = target_->controller().registers();
  const auto for_kernel = [&](std::uint32_t* doorbell) {
    return static_cast<std::uint32_t*>(pinning_.kernel_address(doorbell));
  };
  return {.pair = nvme::QueuePair({reinterpret_cast<nvme::Submission*>(start),
                                   reinterpret_cast<nvme::Completion*>(start + layout_.completions),
                                   for_kernel(registers.submission_doorbell(queues_[index])),
                                   for_kernel(registers.completion_doorbell(queues_[index])),
                                   nullptr, layout_.slots}),
          .bounce = start + layout_.bounce,
          .lists = reinterpret_cast<std::uint64_t*>(start + layout_.lists)};
}

std::uint32_t* KernelRings::edge_flags() const {
  if (!edge_flags_) return nullptr;
  return static_cast<std::uint32_t*>(pinning_.kernel_address(all_edge_flags().data()));
}

void KernelRings::wake() {
  if (servers_) servers_->wake();
}

void KernelRings::close() noexcept {
  servers_.reset();
  for (const std::uint16_t queue : std::exchange(queues_, {}))
    target_->controller().delete_external_queue(queue);
}

}  // namespace sluice::detail
