#include "codecs/device_stages.hpp"

#include <bit>
#include <mutex>

#include "base/fail.hpp"
#include "base/spin_lock.hpp"
#include "codecs/checksums.hpp"
#include "codecs/kernel_check.hpp"
#include "memory/device_context.hpp"

namespace sluice::detail {
namespace {

using kernels::CopyArguments;
using kernels::Loop;

class KernelsOfDevice final : public DeviceContext::Part {
 public:
  explicit KernelsOfDevice(Device device) : device_(device) {}

  std::optional<DeviceStages> load() {
    if (auto ready = loaded()) return ready;
    const std::lock_guard loading(loading_);
    if (auto ready = loaded(); ready || is_refused_) return ready;
    const std::uint64_t context = device_.runtime->context_identity();
    try {
      if (module_context_ != context) module_ = device_.runtime->load_kernels();
      module_context_ = context;
      const DeviceStages stages(*device_.runtime, module_);
      require_same_as_host(device_, stages);
      const std::lock_guard lock(lock_);
      checked_context_ = context;
      return checked_ = stages;
    } catch (const Error& error) {
      // Only these two errors are permanent. Any other, such as a lack of memory, is retried at the
      // next call.
      is_refused_ =
          error.kind() == ErrorKind::unavailable || error.kind() == ErrorKind::wrong_bytes;
      if (is_refused_) print_warning(error.what() + std::string("; the CPU does their work"));
      return std::nullopt;
    }
  }

  std::optional<DeviceStages> loaded() {
    const std::uint64_t context = device_.runtime->context_identity();
    const std::lock_guard lock(lock_);
    return checked_context_ == context ? checked_ : std::nullopt;
  }

 private:
  const Device device_;
  /// Guards the next three members. The thread that holds it may wait for the device.
  std::mutex loading_;
  LoadedKernels module_{};
  std::optional<std::uint64_t> module_context_;
  bool is_refused_ = false;
  /// Guards the next two members.
  SpinLock lock_;
  std::optional<DeviceStages> checked_;
  std::uint64_t checked_context_ = 0;
};

/// The largest power of two, up to 16, that divides all addresses and the run length of a copy.
std::uint64_t unit_of(const StridedCopy& copy, const CopyLoops& all) {
  std::uint64_t numbers = 16 | all.run_bytes | address_of(copy.to) | address_of(copy.from);
  for (const Loop& loop : all.loops) numbers |= loop.to | loop.from;
  return std::uint64_t{1} << std::countr_zero(numbers);
}

/// Fills in everything in `arguments` except the copies' addresses.
void describe_shape(CopyArguments& arguments, const StridedCopy& copy) {
  constexpr std::uint64_t widest_inner_loop = 64;
  const CopyLoops all(copy);
  const std::uint64_t unit = copy.conversion == nullptr ? unit_of(copy, all) : 0;
  Loop* const first = &arguments.loops[0];
  Loop* end = first;
  if (all.run_bytes > unit) *end++ = {all.run_bytes / unit, unit, unit};
  end = std::copy_n(all.loops.begin(), std::max(all.count, end == first ? 1U : 0U), end);
  std::ranges::sort(first + 1, end, {}, &Loop::from);
  const Loop whole = *first;
  const bool is_transposed = end - first > 1 && first[1].from < whole.from;
  if (is_transposed && whole.count > widest_inner_loop) first->count = widest_inner_loop / 2;
  *end++ = {divide_up(whole.count, first->count), first->count * whole.to,
            first->count * whole.from};
  std::fill(end, first + CopyArguments::max_loops, Loop{});
  arguments.loop_count = static_cast<unsigned>(end - first);
  arguments.steps = 1;
  for (const Loop& loop : std::span(first, end))
    arguments.steps *= static_cast<unsigned>(loop.count);
  arguments.split_extent = static_cast<unsigned>(whole.count);
  arguments.teams_for_copy = static_cast<unsigned>(
      divide_up(arguments.steps, kernels::team_size * CopyArguments::steps_for_thread));
  arguments.unit_bytes = static_cast<unsigned>(unit);
  if (copy.conversion != nullptr) arguments.conversion = *copy.conversion;
}

bool has_shape_of(const StridedCopy& copy, const StridedCopy& other) {
  const auto same = [](const StridedLayout& one, const StridedLayout& two) {
    return std::tie(one.element_bytes, one.extents, one.strides) ==
           std::tie(two.element_bytes, two.extents, two.strides);
  };
  const auto alignment = [](const StridedCopy& one) {
    return std::countr_zero(16 | address_of(one.to) | address_of(one.from));
  };
  return same(copy.to_layout, other.to_layout) && same(copy.from_layout, other.from_layout) &&
         alignment(copy) == alignment(other) &&
         (copy.conversion == other.conversion ||
          (copy.conversion && other.conversion && *copy.conversion == *other.conversion));
}

}  // namespace

std::optional<DeviceStages> DeviceStages::of(Device device) {
  return DeviceContext::part<KernelsOfDevice>(device).load();
}

std::optional<DeviceStages> DeviceStages::if_loaded(Device device) {
  return DeviceContext::part<KernelsOfDevice>(device).loaded();
}

void DeviceStages::launch(const StageWork& work, StreamHandle stream) const {
  if (work.direction == Direction::read) launch_checksums(work, stream);
  launch_copies(work, stream);
  if (work.direction == Direction::write) launch_checksums(work, stream);
}

void DeviceStages::launch(Kernel kernel, std::span<const kernels::DeflateChunk> chunks,
                          StreamHandle stream) const {
  for_each_launch(chunks, [&](const kernels::DeflateArguments& arguments, unsigned teams) {
    runtime_->launch(kernels_, kernel, teams, std::as_bytes(std::span(&arguments, 1)), stream);
  });
}

void DeviceStages::launch_copies(const StageWork& work, StreamHandle stream) const {
  CopyArguments arguments{};
  arguments.is_destination_stored = work.direction == Direction::write;
  for (auto next = work.copies.begin(); next != work.copies.end();) {
    const StridedCopy& first = *next;
    require_at_most("the size of a kernel's copy", first.to_layout.bytes(), largest_copy);
    describe_shape(arguments, first);
    unsigned count = 0;
    for (; next != work.copies.end() && count < CopyArguments::max_copies &&
           has_shape_of(*next, first);
         ++next) {
      arguments.copies[count++] = {reinterpret_cast<kernels::u8*>(next->to),
                                   reinterpret_cast<const kernels::u8*>(next->from),
                                   next->error_offset};
    }
    runtime_->launch(kernels_, Kernel::strided_copy, count * arguments.teams_for_copy,
                     std::as_bytes(std::span(&arguments, 1)), stream);
  }
}

void DeviceStages::launch_checksums(const StageWork& work, StreamHandle stream) const {
  kernels::ChecksumArguments arguments{checksum_secret(), {}};
  for (auto next = work.checksums.begin(); next != work.checksums.end();) {
    unsigned teams = 0;
    for (unsigned count = 0;
         next != work.checksums.end() && count < kernels::ChecksumArguments::max_entries; ++next) {
      teams += static_cast<unsigned>(divide_up(next->blocks(), blocks_for_team(*next)));
      arguments.entries[count++] = {*next, teams};
    }
    runtime_->launch(kernels_, Kernel::block_checksums, teams,
                     std::as_bytes(std::span(&arguments, 1)), stream);
  }
}

}  // namespace sluice::detail
