#include "drive/nvme_drive.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>

#include "base/fail.hpp"
#include "drive/edge_locks.hpp"
#include "drive/splitting_queue.hpp"
#include "nvme/arrival.hpp"
#include "nvme/software/software_controller.hpp"
#include "nvme/status.hpp"

namespace sluice::detail {
namespace {

using nvme::DmaMapping;

/// Keeps the controller and its transport alive for as long as the DMA mapping exists.
struct MappedBuffer : PreparedBuffer {
  MappedBuffer(std::shared_ptr<nvme::Controller> owner, ConstSpan buffer, Access access)
      : controller(std::move(owner)),
        mapping(is_host_memory(buffer.space())
                    ? controller->transport().map(static_cast<const std::byte*>(buffer.data()),
                                                  buffer.size(), access)
                    : controller->transport().map_device(ExportedMemory(buffer), access)) {}
  [[nodiscard]] bool is_in_device() const override { return mapping.is_in_device(); }

  std::shared_ptr<nvme::Controller> controller;
  DmaMapping mapping;
};

/// The mapping in which bus addresses equal host addresses.
const DmaMapping identity_mapping(0, 0);

bool takes_parts_of_blocks(nvme::Transport& transport) {
  const auto* software = dynamic_cast<nvme::SoftwareController*>(&transport);
  return software != nullptr && software->writes_parts_of_blocks();
}

DriveTraits traits_of(nvme::Transport& transport) {
  const auto* software = dynamic_cast<nvme::SoftwareController*>(&transport);
  if (software == nullptr) return {.in_place = Route::dma, .needs_mapping = true};
  return {Route::emulated, Route::emulated, true, software->scatters_pages()};
}

NamespaceIdentity choose_namespace(const std::string& name, const nvme::Controller& controller,
                                   std::optional<std::uint32_t> id) {
  const auto& all = controller.identity().namespaces;
  const auto found =
      std::find_if(all.begin(), all.end(), [&](const auto& one) { return !id || one.id == *id; });
  if (found == all.end()) {
    fail(ErrorKind::io,
         "{}: the controller has no such namespace; 'sluice identify' lists the {} that it has",
         name, all.size());
  }
  if (!found->problem.empty())
    fail(ErrorKind::unavailable, "{}: Sluice does not serve namespace {}: {}", name, found->id,
         found->problem);
  // A block has to fit the bounce memory of a queue.
  if (found->metadata_bytes != 0 || found->block_size == 0 ||
      found->block_size > std::min(controller.largest_transfer(), nvme::Queue::most_bounce_bytes) ||
      found->blocks > std::uint64_t{std::numeric_limits<off_t>::max()} / found->block_size) {
    fail(ErrorKind::unavailable,
         "{}: namespace {} has {} blocks of {} bytes with {} of metadata, which Sluice does not "
         "serve; "
         "'nvme format --lbaf' gives it a plain format, and erases it",
         name, found->id, found->blocks, found->block_size, found->metadata_bytes);
  }
  return *found;
}

}  // namespace

/// Splits commands at the controller's maximum transfer size, and submits the parts as the ring has
/// room.
class NvmeDrive::BlockQueue : public SplittingQueue {
 public:
  BlockQueue(NvmeDrive& drive, unsigned depth, const DmaMapping& mapping, QueueWait wait)
      : SplittingQueue(depth),
        drive_(drive),
        mapping_(mapping),
        queue_(*drive.controller_, depth, wait) {
    parts_.resize(queue_->engine().capacity());
  }

  void push(unsigned slot, const Command& command) override {
    drive_.verify_first_read(queue_, command);
    SplittingQueue::push(slot, command);
  }

 private:
  struct Part {
    Command command;
    unsigned slot = 0;
    unsigned retries = 0;
  };

  bool has_room() override { return !queue_->engine().is_full(); }

  void start_part(unsigned slot, Command& rest) override {
    Command part = rest;
    part.size = nvme::next_transfer(part.size, drive_.controller_->largest_transfer());
    send({part, slot});
    rest.advance(part.size);
  }

  void send(const Part& part) {
    PreparedBuffer* own = part.command.buffer;
    parts_[drive_.submit(queue_, part.command, own != nullptr ? mapping_of(own) : mapping_).id] =
        part;
  }

  std::optional<unsigned> poll_part() override {
    const auto completion = queue_->poll();
    return completion ? slot_of(*completion) : std::nullopt;
  }

  unsigned wait_part() override {
    for (;;) {
      if (const auto slot = slot_of(queue_->wait())) return *slot;
    }
  }

  /// Returns the slot of a completed part, or nothing if the part has been resubmitted for a retry.
  std::optional<unsigned> slot_of(const nvme::Completion& completion) {
    Part& part = parts_[completion.id()];
    if (drive_.controller_->wait_for_retry(completion, part.retries)) {
      send(Part(part));
      return std::nullopt;
    }
    drive_.take_outcome(part.command, completion.status());
    return part.slot;
  }

  NvmeDrive& drive_;
  const DmaMapping& mapping_;
  /// Indexed by command id.
  std::vector<Part> parts_;
  Lease queue_;
};

NvmeDrive::NvmeDrive(std::string name, std::shared_ptr<nvme::Controller> controller,
                     std::optional<std::uint32_t> namespace_id, std::shared_ptr<File> image)
    : Drive(std::move(name), traits_of(controller->transport())),
      image_(std::move(image)),
      controller_(std::move(controller)),
      namespace_(choose_namespace(this->name(), *controller_, namespace_id)),
      size_(namespace_.blocks * namespace_.block_size),
      block_shift_(static_cast<unsigned>(std::countr_zero(namespace_.block_size))),
      writes_parts_of_blocks_(takes_parts_of_blocks(controller_->transport())) {
  if (image_) size_ = std::min(size_, image_->size());
}

const DmaMapping& NvmeDrive::mapping_of(PreparedBuffer* buffer) {
  return buffer != nullptr ? static_cast<MappedBuffer*>(buffer)->mapping : identity_mapping;
}

nvme::Submission& NvmeDrive::submit(const Lease& queue, const Command& command,
                                    const DmaMapping& mapping) const {
  const auto opcode =
      command.direction == Direction::read ? nvme::IoOpcode::read : nvme::IoOpcode::write;
  note_if_write(command);
  const auto size = static_cast<std::uint32_t>(command.size);
  nvme::Submission& entry =
      queue->engine().prepare(static_cast<std::uint8_t>(opcode), namespace_.id);
  nvme::set_blocks(entry, command.offset >> block_shift_, size >> block_shift_);
  queue->set_data(entry, command.memory, size, mapping);
  return entry;
}

template <class Prepare>
std::uint16_t NvmeDrive::status_of(const Lease& queue, const Prepare& prepare) const {
  for (unsigned retries = 0;;) {
    prepare();
    const nvme::Completion completion = queue->wait();
    if (!controller_->wait_for_retry(completion, retries)) return completion.status();
  }
}

void NvmeDrive::run(const Lease& queue, const Command& command, const DmaMapping& mapping) const {
  take_outcome(command, status_of(queue, [&] { submit(queue, command, mapping); }));
}

void NvmeDrive::fail_completed(const Command& command, std::uint16_t status) const {
  // If the image file has shrunk, report the same error as for any other file.
  if (image_)
    require_inside(*image_, {command.offset, std::min(command.size, size_ - command.offset)});
  nvme::fail_status(fmt::format("{} {} bytes of {} at offset {}",
                                command.direction == Direction::read ? "read" : "write",
                                command.size, name(), command.offset),
                    status);
}

void NvmeDrive::read_into_bounce(const Lease& queue, Extent blocks) const {
  const std::span<std::byte> bounce = queue->bounce().first(blocks.size);
  nvme::poison(bounce);
  run(queue, {Direction::read, bounce.data(), blocks.size, blocks.offset}, queue->own_mapping());
  nvme::require_arrival(name(), bounce, true);
}

void NvmeDrive::verify_first_read(const Lease& queue, const Command& command) {
  if (is_dma_verified_.load(std::memory_order_relaxed) || command.direction != Direction::read ||
      queue->engine().in_flight() > 0) {
    return;
  }
  read_into_bounce(queue, {command.offset, namespace_.block_size});
  is_dma_verified_.store(true, std::memory_order_relaxed);
}

void NvmeDrive::write_part_of_block(const Lease& queue, const Command& part) const {
  const auto lead = static_cast<std::uint32_t>(part.offset % namespace_.block_size);
  const Command whole{Direction::write, queue->bounce().data(), namespace_.block_size,
                      part.offset - lead};
  std::optional<EdgeLock> lock;
  if (!writes_parts_of_blocks_) {
    lock.emplace(whole.offset >> block_shift_, name());
    read_into_bounce(queue, {whole.offset, whole.size});
  }
  std::memcpy(whole.memory + lead, part.memory, part.size);
  take_outcome(whole, status_of(queue, [&] {
                 nvme::Submission& entry = submit(queue, whole, queue->own_mapping());
                 if (writes_parts_of_blocks_)
                   nvme::set_part(entry, lead, static_cast<std::uint32_t>(part.size));
               }));
}

void NvmeDrive::move(Command command) {
  if (command.size == 0) return;
  const Lease queue(*controller_, 1, command.wait);
  const std::span<std::byte> bounce = queue->bounce();
  const std::size_t block = namespace_.block_size;
  while (command.size > 0) {
    const std::size_t lead = command.offset % block;
    const bool partial = lead != 0 || command.size < block;
    const Extent blocks{command.offset - lead,
                        partial ? block : std::min(bounce.size(), round_down(command.size, block))};
    const std::size_t size = std::min(command.size, blocks.size - lead);
    if (command.direction == Direction::read) {
      read_into_bounce(queue, blocks);
      std::memcpy(command.memory, &bounce[lead], size);
    } else if (partial) {
      write_part_of_block(queue, {Direction::write, command.memory, size, command.offset});
    } else {
      std::memcpy(bounce.data(), command.memory, size);
      run(queue, {Direction::write, bounce.data(), blocks.size, blocks.offset},
          queue->own_mapping());
    }
    command.advance(size);
  }
}

void NvmeDrive::sync() {
  const Lease queue(*controller_, 1);
  flushes_.run(name(), [&] {
    // Sync the image directly, because a GPU kernel writes to it through a separate controller. The
    // file also gives a better error message than an NVMe status does.
    if (image_) image_->sync();
    if (!controller_->has_write_cache()) return;
    const auto flush = [&] {
      queue->engine().prepare(static_cast<std::uint8_t>(nvme::IoOpcode::flush), namespace_.id);
    };
    if (const std::uint16_t status = status_of(queue, flush))
      nvme::fail_status("flush " + name(), status);
  });
}

std::unique_ptr<IoQueue> NvmeDrive::open_queue(unsigned depth, PreparedBuffer* buffer,
                                               QueueWait wait) {
  return std::make_unique<BlockQueue>(*this, depth, mapping_of(buffer), wait);
}

void NvmeDrive::run_queued(const Command& command, PreparedBuffer* buffer) {
  if (command.size > controller_->largest_transfer()) return Drive::run_queued(command, buffer);
  const Lease queue(*controller_, 1, command.wait);
  verify_first_read(queue, command);
  run(queue, command, mapping_of(buffer));
}

std::unique_ptr<PreparedBuffer> NvmeDrive::prepare(ConstSpan buffer, Access access) {
  const auto map_for = [this](Access how) {
    return [this, how](ConstSpan memory) {
      return std::make_unique<MappedBuffer>(controller_, memory, how);
    };
  };
  if (is_host_memory(buffer.space())) return map_for(access)(buffer);
  require_reach(buffer.space(), Device::owning(buffer));
  return peer_dma_check_.map_verified(buffer, map_for(access), map_for(Access::read_write));
}

void NvmeDrive::check_peer(const Command& command, PreparedBuffer& buffer, Device device) {
  command.direction == Direction::read ? peer_dma_check_.require_no_failed_check(device)
                                       : peer_dma_check_.verify_writing(command, buffer, device);
}

void NvmeDrive::require_reach(Space space, Device device) {
  if (!controller_->transport().reaches_devices())
    fail(ErrorKind::unavailable, "{}", nvme::host_memory_only);
  require_exportable(space, device);
}

}  // namespace sluice::detail
