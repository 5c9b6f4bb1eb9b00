#pragma once

#include <cstdint>

// The software controller's status values: status code type * 256 + status code (section 4.6.1).
namespace sluice::detail::nvme::statuses {

inline constexpr std::uint32_t do_not_retry = 0x4000;

inline constexpr std::uint32_t success = 0x000;
inline constexpr std::uint32_t invalid_opcode = do_not_retry | 0x001;
inline constexpr std::uint32_t invalid_field = do_not_retry | 0x002;
inline constexpr std::uint32_t invalid_namespace = do_not_retry | 0x00b;
inline constexpr std::uint32_t invalid_prp_offset = do_not_retry | 0x013;
inline constexpr std::uint32_t lba_out_of_range = do_not_retry | 0x080;
inline constexpr std::uint32_t capacity_exceeded = do_not_retry | 0x081;
inline constexpr std::uint32_t invalid_completion_queue = do_not_retry | 0x100;
inline constexpr std::uint32_t invalid_queue_id = do_not_retry | 0x101;
inline constexpr std::uint32_t invalid_queue_size = do_not_retry | 0x102;
inline constexpr std::uint32_t invalid_queue_deletion = do_not_retry | 0x10c;
inline constexpr std::uint32_t write_fault = do_not_retry | 0x280;
inline constexpr std::uint32_t unrecovered_read_error = do_not_retry | 0x281;

}  // namespace sluice::detail::nvme::statuses
