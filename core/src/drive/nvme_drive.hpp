#pragma once

#include <algorithm>
#include <atomic>
#include <memory>
#include <optional>

#include "drive/drive.hpp"
#include "drive/file.hpp"
#include "drive/peer_dma_check.hpp"
#include "nvme/controller.hpp"

namespace sluice::detail {

/// One namespace of a controller that Sluice drives.
class NvmeDrive : public Drive {
 public:
  /// Without an id, the first namespace. `image` is the file behind the software controller.
  NvmeDrive(std::string name, std::shared_ptr<nvme::Controller> controller,
            std::optional<std::uint32_t> namespace_id, std::shared_ptr<File> image = nullptr);

  /// The size follows an image file that shrinks, but not an image file that grows.
  std::uint64_t size() override { return image_ ? std::min(size_, image_->size()) : size_; }
  [[nodiscard]] std::uint64_t last_seen_size() const override {
    return image_ ? std::min(size_, image_->last_seen_size()) : size_;
  }
  void before_write(Extent range) override {
    if (image_) image_->before_write(range);
  }
  [[nodiscard]] File* cached_file() override { return image_.get(); }
  void sync() override;
  /// Moves the bytes through the queue's bounce buffer.
  void move(Command command) override;

  void require_queues() override {}
  void require_reach(Space space, Device device) override;
  void check_peer(const Command& command, PreparedBuffer& buffer, Device device) override;
  Alignment queue_alignment(Direction /*direction*/) override { return {4, namespace_.block_size}; }
  std::unique_ptr<IoQueue> open_queue(unsigned depth, PreparedBuffer* buffer,
                                      QueueWait wait) override;
  void run_queued(const Command& command, PreparedBuffer* buffer) override;
  std::unique_ptr<PreparedBuffer> prepare(ConstSpan buffer, Access access) override;

  [[nodiscard]] nvme::Controller& controller() const { return *controller_; }
  [[nodiscard]] PeerDmaCheck& peer_dma_check() { return peer_dma_check_; }
  [[nodiscard]] std::uint32_t namespace_id() const { return namespace_.id; }
  [[nodiscard]] std::uint32_t block_size() const { return namespace_.block_size; }
  /// Whether the controller can write a partial block. If not, Sluice does a read-modify-write
  /// under an `EdgeLock`.
  [[nodiscard]] bool writes_parts_of_blocks() const { return writes_parts_of_blocks_; }
  /// Returns the DMA mapping of a buffer that an NvmeDrive has prepared. For null, returns the
  /// identity mapping, in which bus addresses equal host addresses.
  [[nodiscard]] static const nvme::DmaMapping& mapping_of(PreparedBuffer* buffer);

 private:
  class BlockQueue;
  using Lease = nvme::Controller::Lease;

  /// Puts `command` into the queue. It must consist of whole blocks, and fit one NVMe command. The
  /// caller may change the returned entry until the queue is next polled.
  nvme::Submission& submit(const Lease& queue, const Command& command,
                           const nvme::DmaMapping& mapping) const;
  /// Runs the one command that `prepare` puts into the queue, with retries, and returns its status.
  template <class Prepare>
  std::uint16_t status_of(const Lease& queue, const Prepare& prepare) const;
  void run(const Lease& queue, const Command& command, const nvme::DmaMapping& mapping) const;
  /// Called both at submission and at completion, since a write takes effect at any time in
  /// between.
  void note_if_write(const Command& command) const {
    if (command.direction == Direction::write) controller_->writes().note();
  }
  void take_outcome(const Command& command, std::uint16_t status) const {
    note_if_write(command);
    if (status != 0) fail_completed(command, status);
  }
  [[noreturn]] void fail_completed(const Command& command, std::uint16_t status) const;
  void write_part_of_block(const Lease& queue, const Command& part) const;
  /// Checks at the first read that DMA data really arrives, which a completion status does not
  /// show.
  void verify_first_read(const Lease& queue, const Command& command);
  /// Poisons the bounce buffer, reads into it, and checks that the data has arrived. No other
  /// command may be in flight.
  void read_into_bounce(const Lease& queue, Extent blocks) const;

  std::shared_ptr<File> image_;
  std::shared_ptr<nvme::Controller> controller_;
  NamespaceIdentity namespace_;
  std::uint64_t size_;
  unsigned block_shift_;
  bool writes_parts_of_blocks_;
  SyncRecord flushes_;
  std::atomic<bool> is_dma_verified_ = false;
  PeerDmaCheck peer_dma_check_{*this};
};

}  // namespace sluice::detail
