#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include <sluice/storage.hpp>

#include "base/free_list.hpp"
#include "drive/file.hpp"
#include "memory/vendor_io.hpp"
#include "storage/file_mapping.hpp"
#include "storage/lookup_mapping.hpp"
#include "storage/range_registry.hpp"
#include "storage/write_ledger.hpp"

namespace sluice::detail {

/// A vendor library's file handle. It has its own descriptor, because cuFile rejects some flags,
/// such as O_TMPFILE.
struct VendorHandle {
  Descriptor fd;
  std::shared_ptr<VendorIo::File> file;
};

/// A range of addresses, prepared for the target's queues or for a vendor's library.
struct BufferRegistration {
  Extent extent;
  /// Whether the Registration keeps the memory alive. If not, the program may free the memory, and
  /// other memory may reuse the address.
  bool is_owned = false;
  std::unique_ptr<PreparedBuffer> prepared;
  std::shared_ptr<void> vendor_registration;
};

/// What a process keeps for a storage. A forked child starts with none of it.
struct StorageResources {
  RangeRegistry<FileMapping> mappings;
  RangeRegistry<BufferRegistration> buffers;
  LookupMapping lookup_mapping;
  /// The path `naive` reuses its buffer, as a hand-written program that cared about speed would.
  FreeList<Pages> naive_buffers;
  std::mutex vendor_mutex;
  /// The vendor library's handles of all members, keyed by the runtime and by whether they use
  /// O_DIRECT.
  std::map<std::pair<const Runtime*, bool>, std::vector<VendorHandle>> vendor_files;
};

/// The state that all copies of a Storage and its requests share.
struct StorageState {
  StorageState(Drives drives, const Layout& layout, Labels labels, Mode how)
      : volume(std::move(drives), layout, labels),
        file(volume.traits().is_file ? volume.cached_file() : nullptr),
        mode(how) {
    if (mode == Mode::replace) writes.emplace(volume.name());
  }

  /// Returns a registered buffer that contains all of `memory`, or null.
  [[nodiscard]] std::shared_ptr<const BufferRegistration> registered_buffer(
      ConstSpan memory) const {
    return own->buffers.find({address_of(memory.data()), memory.size()},
                             [](const BufferRegistration&) { return true; });
  }

  Volume volume;
  /// The file or block device, if the volume consists of exactly one. Otherwise null.
  File* const file;
  const Mode mode;
  /// Whether written data will be synced right away.
  bool is_synced_soon = mode == Mode::replace;

  /// Present only for `Mode::replace`.
  std::optional<WriteLedger> writes;
  PerProcess<StorageResources> own;
};

[[nodiscard]] inline Storage storage_of(Drives drives, Mode mode, const Layout& layout = {},
                                        Labels labels = Labels::ignored) {
  return Storage(std::make_shared<StorageState>(std::move(drives), layout, labels, mode));
}

}  // namespace sluice::detail
