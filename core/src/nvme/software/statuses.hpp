#pragma once

#include <cstdint>

// The statuses that the software controller gives: the type times 256, plus the code (4.6.1).
namespace sluice::detail::nvme::answers {

inline constexpr std::uint32_t success = 0x000;
inline constexpr std::uint32_t invalid_opcode = 0x001;
inline constexpr std::uint32_t invalid_field = 0x002;
inline constexpr std::uint32_t invalid_namespace = 0x00b;
inline constexpr std::uint32_t invalid_prp_offset = 0x013;
inline constexpr std::uint32_t lba_out_of_range = 0x080;
inline constexpr std::uint32_t capacity_exceeded = 0x081;
inline constexpr std::uint32_t invalid_completion_queue = 0x100;
inline constexpr std::uint32_t invalid_queue_id = 0x101;
inline constexpr std::uint32_t invalid_queue_size = 0x102;
inline constexpr std::uint32_t invalid_queue_deletion = 0x10c;
inline constexpr std::uint32_t write_fault = 0x280;
inline constexpr std::uint32_t unrecovered_read_error = 0x281;

}  // namespace sluice::detail::nvme::answers
