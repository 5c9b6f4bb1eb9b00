// The executor `vendor`: cuFile or hipFile. Both libraries fall back silently, so the reported
// route comes only from their counters or their settings.

#include "execute/executors.hpp"

namespace sluice::detail {
namespace {

/// The counters cover the whole process, so the route is known only if exactly one counter has
/// grown.
Route route_between(const std::optional<VendorIo::Counts>& before,
                    const std::optional<VendorIo::Counts>& after) {
  if (!before || !after) return Route::cufile_unknown;
  const bool direct = after->direct > before->direct;
  const bool bounced = after->bounced > before->bounced;
  if (direct == bounced) return Route::cufile_unknown;
  return direct ? Route::gds : Route::cufile_compat;
}

void move_pieces(const Execution& execution, const Step& step, const BufferRegistration* held) {
  const auto& files =
      vendor_files(execution.storage, execution.device, step.access == AccessMethod::queue);
  const bool is_registered = held != nullptr && held->vendor_registration;
  const auto move_run = [&](Command rest) {
    std::byte* base =
        rest.memory - (is_registered ? address_of(rest.memory) - held->extent.offset : 0);
    while (rest.size > 0) {
      const Share share = execution.volume().first_share({rest.offset, rest.size});
      const std::size_t moved = files[share.index].file->move(
          rest.direction, base, static_cast<std::size_t>(rest.memory - base), share.range.size,
          share.range.offset);
      if (moved == 0) fail_command(share.drive->name(), share.take_from(rest), 0);
      rest.advance(moved);
    }
  };
  Pieces pieces(step.part, step.piece);
  for_each_piece(pieces, execution.parallelism(step), [&](Extent piece) {
    execution.require_not_cancelled();
    const DeviceScope scope(execution.device);
    execution.segments().for_each_run(execution.transfer.direction, piece, move_run);
  });
}

}  // namespace

const std::vector<VendorHandle>& vendor_files(StorageState& storage, Device device, bool uncached) {
  const std::lock_guard lock(storage.own->vendor_mutex);
  VendorIo& library = device.runtime->vendor_io();
  std::vector<VendorHandle>& known = storage.own->vendor_files[{device.runtime, uncached}];
  if (!known.empty()) return known;
  // The library opens files of its own.
  const StdioReservation taken;
  std::vector<VendorHandle> opened;
  for (const auto& drive : storage.volume.drives()) {
    VendorHandle& handle = opened.emplace_back();
    handle.fd = drive->cached_file()->reopen(uncached);
    handle.file = released_on<VendorIo::File>(device, library.open(handle.fd.get(), drive->name()));
  }
  return known = std::move(opened);
}

Receipt run_vendor(Execution& execution, const Step& step, Probe& probe) {
  VendorIo& library = execution.device.runtime->vendor_io();
  const Direction direction = execution.transfer.direction;
  const std::optional<Route> fixed = library.fixed_route();
  const auto before = fixed ? std::nullopt : library.counts(direction);
  move_pieces(execution, step, probe.registered_buffer());
  const Route route = fixed ? *fixed : route_between(before, library.counts(direction));
  Receipt receipt = receipt_for(route, step.part.size);
  // hipFile's direct route bypasses the page cache, even on a descriptor without O_DIRECT.
  if (route == Route::hipfile_direct ||
      (step.access == AccessMethod::queue && library.why_it_may_use_cache() == nullptr))
    receipt.add_uncached(
        execution.receipt(step.part, IoMode::queued_through_buffer).uncached_bytes());
  return receipt;
}

}  // namespace sluice::detail
