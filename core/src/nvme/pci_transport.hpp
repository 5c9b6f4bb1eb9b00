#pragma once

#include <optional>
#include <string>
#include <utility>

#include "base/process.hpp"
#include "nvme/pci_device.hpp"
#include "nvme/transport.hpp"

namespace sluice::detail::nvme {

/// The base of the transports for real controllers. The registers are a mapped BAR, and Linux pins
/// memory on behalf of the process that opened the controller.
class PciTransport : public Transport {
 public:
  [[nodiscard]] PciId pci_id() const override { return id_; }

  std::uint32_t read_register(std::size_t offset) override {
    return *static_cast<volatile std::uint32_t*>(word_at(offset));
  }

  void write_register(std::size_t offset, std::uint32_t value) override {
    store_release(word_at(offset), value);
  }

  std::span<std::uint32_t> doorbells() override {
    return {word_at(first_doorbell), (registers_->size() - first_doorbell) / sizeof(std::uint32_t)};
  }

 protected:
  explicit PciTransport(const PciDevice& device) : address_(device.address()), id_(device.id()) {}

  void map_registers(int fd, Extent range) {
    if (range.size <= first_doorbell)
      fail(ErrorKind::controller, "{} has no doorbells in its BAR", address_);
    registers_.emplace(Pages::of_device(fd, range, "the registers of " + address_));
  }

  void require_owner() const {
    if (!owner_.is_this_process()) fail_in_forked_child(address_);
  }

  [[noreturn]] void fail_to_pin(int code, std::uint64_t bytes) const {
    fail_system(ErrorKind::unavailable, code, "cannot pin {} bytes for {}{}", bytes, address_,
                code == ENOMEM ? " (they count against 'ulimit -l'; raise it with 'sudo prlimit "
                                 "--pid $$ --memlock=unlimited')"
                               : "");
  }

  std::string address_;
  ProcessMark owner_;

 private:
  static constexpr std::size_t first_doorbell = 0x1000;

  [[nodiscard]] std::uint32_t* word_at(std::size_t offset) const {
    return reinterpret_cast<std::uint32_t*>(registers_->data() + offset);
  }

  PciId id_;
  std::optional<Pages> registers_;
};

}  // namespace sluice::detail::nvme
