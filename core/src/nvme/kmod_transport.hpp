#pragma once

#include <memory>
#include <string>

#include "nvme/pci_device.hpp"
#include "nvme/transport.hpp"

namespace sluice::detail::nvme {

/// The device node that a controller has while it is bound to sluice.ko.
[[nodiscard]] std::string kmod_node(const PciDevice& device);

/// Opens a controller that is bound to sluice.ko. The module also gives the controller access to
/// GPU memory, and stops the controller if the process dies.
[[nodiscard]] std::unique_ptr<Transport> open_kmod_transport(const PciDevice& device);

}  // namespace sluice::detail::nvme
