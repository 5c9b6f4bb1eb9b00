#include <sluice/registration.hpp>

#include <sluice/buffer.hpp>

#include "base/fail.hpp"
#include "plan/planner.hpp"
#include "storage/cached_bytes.hpp"
#include "storage/change_watch.hpp"
#include "storage/storage_state.hpp"

namespace sluice {
namespace detail {
namespace {

/// The state behind a Registration of a file.
class RegisteredMapping {
 public:
  RegisteredMapping(const Storage& storage, Extent range, Device device)
      : storage_(storage),
        stamp_at_start_(last_stamp(volume(), range)),
        held_(std::make_shared<const FileMapping>(volume(), range, device,
                                                  FileMapping::Lifetime::persistent)),
        entry_(storage.state()->own->mappings, held_) {}
  RegisteredMapping(const RegisteredMapping&) = delete;
  RegisteredMapping& operator=(const RegisteredMapping&) = delete;

  ~RegisteredMapping() {
    try {
      if (!has_thrown_ && is_stale_for_kernels()) print_warning(stale_message());
    } catch (const Error&) {
      // If the file can no longer be examined, nothing is known about what the kernels have read.
    }
  }

  [[nodiscard]] const void* address_for(Backend backend) const {
    require_here();
    if (backend != Backend::host && held_->runtime != &runtime_of(backend)) {
      fail(ErrorKind::invalid_argument,
           "for its kernels to read it, register the file for the space {}", to_string(backend));
    }
    if (backend != Backend::host) is_shown_to_kernels_ = true;
    require_intact();
    start_watching();
    held_->guard.announce_faults();
    return backend == Backend::host ? held_->pages.data()
                                    : held_->pinning->kernel_address(held_->pages.data());
  }

  [[nodiscard]] std::size_t size() const { return held_->extent.size; }

  void check() const {
    require_intact();
    const ChangeWatch* watch = watch_;
    if (watch == nullptr || !watch->has_seen_a_change()) return;
    fail(ErrorKind::io, "{} has changed while it was read in place; make a new Registration",
         storage_.name());
  }

 private:
  /// Takes no lock, since a forked child could inherit the lock while it is held.
  void start_watching() const {
    if (watch_ != nullptr) return;
    auto fresh = std::make_unique<const ChangeWatch>(volume(), held_->extent);
    if (const ChangeWatch* none = nullptr; watch_.compare_exchange_strong(none, fresh.get()))
      own_watch_ = std::move(fresh);
  }

  void require_intact() const {
    require_here();
    try {
      volume().require_inside(Direction::read, held_->extent);
      if (!held_->is_intact(held_->extent)) {
        fail(ErrorKind::io, "{} has lost bytes under its mapping, which now shows zeros for them",
             storage_.name());
      }
      if (is_stale_for_kernels()) throw Error(ErrorKind::io, stale_message());
    } catch (const Error&) {
      has_thrown_ = true;
      throw;
    }
  }

  [[nodiscard]] Volume& volume() const { return storage_.state()->volume; }

  /// A forked child inherits the mapping and may read it on the host, unless kernels have been
  /// given its address.
  void require_here() const {
    if (creator_.is_this_process() || !is_shown_to_kernels_) return;
    fail(ErrorKind::unavailable, "a forked child cannot use its parent's pinned mapping");
  }

  [[nodiscard]] bool is_stale_for_kernels() const {
    if (!is_shown_to_kernels_) return false;
    for (const Share& share : volume().shares(held_->extent))
      (void)share.drive->cached_file()->query_status(File::StatMode::by_descriptor);
    // The pin check also fails after memory pressure, so an unchanged stamp overrides it. A block
    // device has no timestamps.
    const bool is_unchanged = volume().traits().grows &&
                              stamp_at_start_.is_unchanged_at(last_stamp(volume(), held_->extent));
    return !is_unchanged && !held_->is_pinning_intact(held_->extent);
  }

  [[nodiscard]] std::string stale_message() const {
    return fmt::format(
        "{} was truncated or rewritten under its pinned mapping, so kernels that read it in place "
        "since then have seen old bytes; make a new Registration",
        storage_.name());
  }

  Storage storage_;
  ProcessMark creator_;
  Stamp stamp_at_start_;
  std::shared_ptr<const FileMapping> held_;
  RangeRegistry<FileMapping>::Entry entry_;
  /// Created when the program first gets the mapping's address.
  mutable std::atomic<const ChangeWatch*> watch_ = nullptr;
  mutable std::unique_ptr<const ChangeWatch> own_watch_;
  mutable std::atomic<bool> is_shown_to_kernels_ = false;
  mutable std::atomic<bool> has_thrown_ = false;
};

/// The state behind a Registration of memory.
struct RegisteredBuffer {
  RegisteredBuffer(const Storage& whose, std::shared_ptr<const void> owner,
                   const std::shared_ptr<const BufferRegistration>& held)
      : memory(std::move(owner)), storage(whose), entry(whose.state()->own->buffers, held) {}

  std::shared_ptr<const void> memory;
  Storage storage;
  RangeRegistry<BufferRegistration>::Entry entry;
};

}  // namespace

std::shared_ptr<const void> register_buffer(const Storage& storage, Span buffer, bool is_kept) {
  return translate_exceptions([&]() -> std::shared_ptr<const void> {
    Volume& volume = storage.state()->volume;
    const auto device = Device::owning(buffer);
    if (buffer.size() == 0) return nullptr;
    std::shared_ptr<const void> owner = buffer_around(buffer);
    const DeviceScope scope(device);
    auto held = std::make_shared<BufferRegistration>();
    held->extent = {address_of(buffer.data()), buffer.size()};
    held->is_owned = is_kept || owner != nullptr;
    if (is_host_memory(buffer.space()) || !volume.traits().is_file) {
      held->prepared = volume.prepare(buffer, Access::read_write);
    } else {
      held->vendor_registration = released_on(
          device, device.runtime->vendor_io().register_buffer(buffer.data(), buffer.size()));
    }
    return make_for_this_process<RegisteredBuffer>(storage, std::move(owner), held);
  });
}

}  // namespace detail

Registration::Registration(const Storage& storage, Space space)
    : Registration(storage, space, 0, storage.size()) {}

Registration::Registration(Stream on, const Storage& storage, Space space, std::uint64_t offset,
                           std::size_t size) {
  detail::translate_exceptions([&] {
    detail::StorageState& state = *storage.state();
    if (!detail::has_page_cache(state.volume)) detail::fail_as_no_file("a mapping");
    const auto device = detail::Device::to_allocate(space, on);
    state.volume.require_inside(Direction::read, {offset, size});
    if (size == 0) return;
    // The CPU does the copies into host memory, pinned or not, so the mapping needs no pinning
    // then.
    held_ = detail::make_for_this_process<detail::RegisteredMapping>(
        storage, detail::Extent{offset, size}, detail::copier_for(space, device));
  });
}

ConstSpan Registration::mapping(Backend backend) const {
  if (holds_buffer_)
    detail::fail(ErrorKind::invalid_argument, "this Registration holds a buffer, and no file");
  const Space space = detail::space_with(backend, detail::MemoryKind::pinned);
  const auto* held = static_cast<const detail::RegisteredMapping*>(held_.get());
  if (held == nullptr) return {nullptr, 0, space};
  return {held->address_for(backend), held->size(), space};
}

void Registration::check() const {
  if (held_ && !holds_buffer_) static_cast<const detail::RegisteredMapping*>(held_.get())->check();
}

}  // namespace sluice
