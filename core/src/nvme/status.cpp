#include "nvme/status.hpp"

#include <map>

#include "base/fail.hpp"

namespace sluice::detail::nvme {
namespace {

/// Returns a text such as "Unrecovered Read Error (NVMe status 0x281)".
std::string status_text(std::uint16_t status) {
  const std::map<std::uint16_t, const char*> names{
      {0x001, "Invalid Command Opcode"},
      {0x002, "Invalid Field in Command"},
      {0x003, "Command ID Conflict"},
      {0x004, "Data Transfer Error"},
      {0x005, "Commands Aborted due to Power Loss Notification"},
      {0x006, "Internal Error"},
      {0x007, "Command Abort Requested"},
      {0x008, "Command Aborted due to SQ Deletion"},
      {0x00b, "Invalid Namespace or Format"},
      {0x00c, "Command Sequence Error"},
      {0x013, "PRP Offset Invalid"},
      {0x015, "Operation Denied"},
      {0x01d, "Sanitize In Progress"},
      {0x020, "Namespace is Write Protected"},
      {0x021, "Command Interrupted"},
      {0x022, "Transient Transport Error"},
      {0x080, "LBA Out of Range"},
      {0x081, "Capacity Exceeded"},
      {0x082, "Namespace Not Ready"},
      {0x083, "Reservation Conflict"},
      {0x084, "Format In Progress"},
      {0x100, "Completion Queue Invalid"},
      {0x101, "Invalid Queue Identifier"},
      {0x102, "Invalid Queue Size"},
      {0x10c, "Invalid Queue Deletion"},
      {0x180, "Conflicting Attributes"},
      {0x181, "Invalid Protection Information"},
      {0x182, "Attempted Write to Read Only Range"},
      {0x280, "Write Fault"},
      {0x281, "Unrecovered Read Error"},
      {0x282, "End-to-end Guard Check Error"},
      {0x283, "End-to-end Application Tag Check Error"},
      {0x284, "End-to-end Reference Tag Check Error"},
      {0x286, "Access Denied"},
      {0x287, "Deallocated or Unwritten Logical Block"}};
  const auto known = names.find(status);
  const char* name = known != names.end() ? known->second
                     : status >> 8 == 2   ? "a media or data integrity error"
                     : status >> 8 == 3   ? "a path error"
                     : status >> 8 == 7   ? "a vendor-specific error"
                                          : "an error";
  return fmt::format("{} (NVMe status {:#05x})", name, status);
}

}  // namespace

void fail_status(const std::string& what, std::uint16_t status) {
  throw Error(ErrorKind::io, fmt::format("cannot {}: {}", what, status_text(status)), 0, status);
}

}  // namespace sluice::detail::nvme
