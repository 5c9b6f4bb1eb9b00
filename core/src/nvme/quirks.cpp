#include "nvme/quirks.hpp"

namespace sluice::detail::nvme {

Quirks quirks_of(PciId id) {
  using namespace std::chrono_literals;
  switch (std::uint32_t{id.vendor} << 16 | id.device) {
    case 0x144d'a821:  // Samsung PM1725
    case 0x144d'a822:  // Samsung PM1725a
      return {.pause_after_reset = 2500ms, .true_queue_entries = 64};
    case 0x144d'a826:  // Samsung
    case 0x1bb1'0100:  // Seagate Nytro
    case 0x1c58'0003:  // HGST
    case 0x1c58'0023:  // WDC SN200
    case 0x1c5f'0540:  // Memblaze PBlaze4
      return {.pause_after_reset = 2500ms};
    case 0x8086'0953:  // Intel 750, P3500 to P3700
    case 0x8086'0a53:  // Intel P3520
    case 0x8086'0a54:  // Intel P4500, P4600
      return {.pause_at_start = 2000ms};
    // These models treat the last entry of a PRP list page as a link, even if it points to data.
    // The list of a 64 KiB transfer never reaches that entry.
    case 0x1217'8760:  // O2 Micro
    case 0x1344'6004:  // Micron 4100AT
    case 0x1e0f'0032:  // Kioxia XG10d
      return {.largest_transfer = 64 * 1024};
    case 0x1d0f'0061:  // Amazon, all six
    case 0x1d0f'0065:
    case 0x1d0f'8061:
    case 0x1d0f'cd00:
    case 0x1d0f'cd01:
    case 0x1d0f'cd02: return {.address_bits = 48};
    case 0x8086'f1a5: return {.needs_medium_priority = true};    // Intel 600p
    case 0x8086'5845: return {.lacks_namespace_list = true};     // early QEMU
    case 0x15ad'07f0: return {.may_not_report_shutdown = true};  // VMware
    case 0x80ee'4e56: return {.pause_after_new_queue = 100us};   // VirtualBox
    default: return {};
  }
}

}  // namespace sluice::detail::nvme
