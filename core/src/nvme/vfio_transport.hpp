#pragma once

#include <memory>

#include "nvme/pci_device.hpp"
#include "nvme/transport.hpp"

namespace sluice::detail::nvme {

/// Opens a controller that is bound to vfio-pci. The IOMMU confines the controller to mapped
/// memory, and Linux resets the controller if the process dies.
[[nodiscard]] std::unique_ptr<Transport> open_vfio_transport(const PciDevice& device);

}  // namespace sluice::detail::nvme
