// The software controller's data transfers: PRPs (NVMe specification, section 4.3), and the Read,
// Write and Flush commands (section 6).

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <utility>

#include "base/cpu_cache.hpp"
#include "nvme/software/software_controller.hpp"
#include "nvme/software/statuses.hpp"

namespace sluice::detail::nvme {
namespace {

constexpr std::size_t page = 4096;

std::uint32_t write_status(int code) {
  if (code == 0) return statuses::success;
  return code == ENOSPC || code == EDQUOT ? statuses::capacity_exceeded : statuses::write_fault;
}

}  // namespace

/// Calls `visit(memory, size, done)` for each run of adjacent pages, until a call returns an error
/// status.
template <class Visit>
std::uint32_t SoftwareController::walk_prps(Dwords command, std::size_t size, const Visit& visit) {
  const std::uint64_t first = command[6] | std::uint64_t{command[7]} << 32;
  std::uint64_t second = command[8] | std::uint64_t{command[9]} << 32;
  if (first == 0) return statuses::invalid_field;
  if (first % 4 != 0) return statuses::invalid_prp_offset;

  std::byte* run = memory_at(first);
  std::size_t run_size = std::min(size, page - first % page);
  std::size_t done = 0;
  const bool second_is_list = size - run_size > page;
  if (second_is_list && (second == 0 || second % 8 != 0)) return statuses::invalid_prp_offset;
  const auto take_list_entry = [&] {
    std::uint64_t entry = 0;
    std::memcpy(&entry, memory_at(second), sizeof entry);
    second += sizeof entry;
    return entry;
  };
  while (done + run_size < size) {
    const std::size_t left = size - done - run_size;
    if (second_is_list && second % page == page - 8 && left > page) {
      second = take_list_entry();
      if (second == 0 || second % page != 0) return statuses::invalid_prp_offset;
    }
    const std::uint64_t address = second_is_list ? take_list_entry() : second;
    if (address == 0 || address % page != 0) return statuses::invalid_prp_offset;
    if (memory_at(address) != run + run_size) {
      if (const std::uint32_t status = visit(run, run_size, done)) return status;
      done += std::exchange(run_size, 0);
      run = memory_at(address);
    }
    run_size += std::min(left, page);
  }
  return visit(run, run_size, done);
}

std::uint32_t SoftwareController::deliver(Dwords command, std::span<const std::byte> data) {
  return walk_prps(command, data.size(),
                   [&](std::byte* memory, std::size_t size, std::size_t done) {
                     std::memcpy(memory, &data[done], size);
                     return statuses::success;
                   });
}

std::uint32_t SoftwareController::transfer(Dwords command, const SoftwareNamespace& space) {
  const std::uint32_t opcode = command[0] & 0xff;
  const bool writes_part = opcode == 0x81 && settings_.writes_parts_of_blocks;
  if (opcode != 1 && opcode != 2 && !writes_part) return statuses::invalid_opcode;
  const bool reads = opcode == 2;
  Medium& medium = *space.medium;
  const std::uint64_t length = medium.size();
  const std::uint64_t first_block = command[10] | std::uint64_t{command[11]} << 32;
  const std::size_t bytes = (std::size_t{command[12] & 0xffff} + 1) * space.block_size;
  const unsigned limit = settings_.transfer_limit_power;
  if ((limit != 0 && bytes > page << limit) || space.metadata_bytes != 0)
    return statuses::invalid_field;
  std::uint64_t start = 0;
  // The last block must begin inside the medium.
  if (__builtin_mul_overflow(first_block, space.block_size, &start) || start >= length ||
      bytes - space.block_size >= length - start) {
    return statuses::lba_out_of_range;
  }
  const Extent kept = writes_part ? Extent{command[14], command[15]} : Extent{0, bytes};
  if (kept.end() > bytes) return statuses::invalid_field;

  return walk_prps(command, bytes, [&](std::byte* memory, std::size_t size, std::size_t done) {
    const std::uint64_t offset = start + done;
    const std::size_t stored = std::min<std::uint64_t>(size, length - std::min(length, offset));
    if (!reads) {
      const std::size_t first = std::max<std::size_t>(kept.offset, done) - done;
      const std::size_t end = std::clamp<std::size_t>(kept.end(), done, done + stored) - done;
      if (first >= end) return statuses::success;
      const int code = medium.write(memory + first, end - first, offset + first);
      ++writes_done_;
      return write_status(code);
    }
    std::fill(memory + stored, memory + size, std::byte{0});
    if (stored == 0) return statuses::success;
    if (medium.mapping.extent.contains({offset, stored}) && stored <= medium.largest_mapped_read &&
        !medium.is_mapping_disabled.load(std::memory_order_relaxed)) {
      const std::byte* mapped = medium.mapping.data + (offset - medium.mapping.extent.offset);
      std::memcpy(memory, mapped, stored);
      if (!medium.mapping.guard->has_faulted_before(mapped + stored)) return statuses::success;
    }
    return medium.read(memory, stored, offset) == 0 ? statuses::success
                                                    : statuses::unrecovered_read_error;
  });
}

void SoftwareController::prefetch_data(Dwords command, std::size_t most) const {
  const SoftwareNamespace& space = settings_.namespaces.front();
  const Medium::Mapping& mapping = space.medium->mapping;
  const std::uint64_t within =
      (command[10] | std::uint64_t{command[11]} << 32) * space.block_size - mapping.extent.offset;
  if (within < mapping.extent.size)
    prefetch_bytes(mapping.data + within,
                   std::min(most, (std::size_t{command[12] & 0xffff} + 1) * space.block_size));
}

std::size_t SoftwareController::bytes_of(Dwords command) const {
  const SoftwareNamespace* space = find_namespace(command[1]);
  if (space == nullptr || (command[0] & 0xff) == 0) return 0;
  return (std::size_t{command[12] & 0xffff} + 1) * space->block_size;
}

std::uint32_t SoftwareController::flush_all() {
  const std::uint64_t covered = writes_done_;
  if (covered == writes_flushed_) return statuses::success;
  for (const SoftwareNamespace& space : settings_.namespaces) {
    if (const int code = space.medium->flush()) return write_status(code);
  }
  // A slower concurrent flush may store a smaller number afterwards, which only costs an extra
  // flush.
  writes_flushed_ = covered;
  return statuses::success;
}

}  // namespace sluice::detail::nvme
