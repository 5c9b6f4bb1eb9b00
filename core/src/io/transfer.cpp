// The pointer API: checks a request, orders it after the GPU's earlier work, and hands it to a
// path.

#include <sluice/transfer.hpp>

#include <optional>

#include "base/fail.hpp"
#include "io/dispatcher.hpp"
#include "io/paths/paths.hpp"

namespace sluice {
namespace detail {
namespace {

void require_valid(const Options& options) {
  if (options.threads > max_threads) {
    fail(ErrorKind::invalid_argument, "threads is {}, above the limit of {}", options.threads,
         max_threads);
  }
  if (options.depth > max_depth) {
    fail(ErrorKind::invalid_argument, "depth is {}, above the limit of {}", options.depth,
         max_depth);
  }
  if (options.piece != 0 && (options.piece < min_piece || options.piece > max_piece)) {
    fail(ErrorKind::invalid_argument, "piece is {}, outside {} to {} bytes", options.piece,
         min_piece, max_piece);
  }
}

/// A request that has passed every check that does not depend on when it runs.
class Operation {
 public:
  Operation(Direction direction, ConstSpan memory, StorageState& storage, std::uint64_t offset,
            const Options& options)
      : transfer_{storage,
                  // Only a read writes through this pointer, and its span was not const.
                  {direction, static_cast<std::byte*>(const_cast<void*>(memory.data())),
                   memory.size(), offset},
                  memory.space(),
                  Device::owning(memory),
                  options} {
    const std::string& name = storage.target->name();
    require_valid(options);
    require_addressable(transfer_.range());
    if (memory.data() == nullptr && memory.size() > 0) {
      fail(ErrorKind::invalid_argument, "the pointer to {} bytes is null", memory.size());
    }
    if (direction == Direction::write && storage.mode == Mode::read) {
      fail(ErrorKind::invalid_argument, "{} was opened for reading only", name);
    }
    require_path(transfer_);
    if (direction == Direction::write) write_.emplace(storage.writes, name);
  }

  Receipt run_after_device() {
    const DeviceScope scope(transfer_.device);
    transfer_.device.runtime->wait_for_device();
    return run();
  }

  Receipt run_after(Stream stream) {
    if (stream.backend == Backend::host) return run();
    const Device device = Device::of(stream);
    const DeviceScope scope(device);
    device.runtime->wait_for_stream(stream.handle);
    return run();
  }

  Receipt run() {
    require_range();
    const Receipt receipt = transfer_.whole.size > 0 ? move_bytes() : Receipt{};
    // A truncation zeroes the rest of its last page, even while a read is copying that page.
    File* file = transfer_.target().cached_file();
    if (transfer_.reads() && file != nullptr && file->has_shrunk_below(transfer_.range().end())) {
      require_inside(*file, Direction::read, transfer_.range());
      fail(ErrorKind::io, "{} was truncated while it was being read", file->name());
    }
    if (write_) write_->mark_harmless();
    return receipt;
  }

 private:
  Receipt move_bytes() const {
    try {
      if (transfer_.space == Space::host) return run_path(transfer_);
      const DeviceScope scope(transfer_.device);
      return run_path(transfer_);
    } catch (const Error&) {
      // If the file shrank meanwhile, every path says so in the same words.
      require_range();
      throw;
    }
  }

  void require_range() const {
    require_inside(*transfer_.storage.target, transfer_.whole.direction, transfer_.range());
  }

  Transfer transfer_;
  std::optional<WriteLedger::Entry> write_;
};

Request start(Stream after, Direction direction, ConstSpan memory, const Storage& storage,
              std::uint64_t offset, const Options& options) {
  struct Pending {
    Storage kept_open;
    Operation operation;
  };
  std::shared_ptr<Pending> pending(
      new Pending{storage, Operation(direction, memory, *storage.state(), offset, options)});
  return dispatch(after, [owned = std::move(pending)] { return owned->operation.run(); });
}

}  // namespace

}  // namespace detail

using detail::Operation;

Receipt read(Span destination, const Storage& source, std::uint64_t offset,
             const Options& options) {
  return Operation(Direction::read, destination, *source.state(), offset, options)
      .run_after_device();
}

Receipt read(Stream after, Span destination, const Storage& source, std::uint64_t offset,
             const Options& options) {
  return Operation(Direction::read, destination, *source.state(), offset, options).run_after(after);
}

Request read_async(Stream after, Span destination, const Storage& source, std::uint64_t offset,
                   const Options& options) {
  return detail::start(after, Direction::read, destination, source, offset, options);
}

Receipt write(const Storage& destination, ConstSpan source, std::uint64_t offset,
              const Options& options) {
  return Operation(Direction::write, source, *destination.state(), offset, options)
      .run_after_device();
}

Receipt write(Stream after, const Storage& destination, ConstSpan source, std::uint64_t offset,
              const Options& options) {
  return Operation(Direction::write, source, *destination.state(), offset, options)
      .run_after(after);
}

Request write_async(Stream after, const Storage& destination, ConstSpan source,
                    std::uint64_t offset, const Options& options) {
  return detail::start(after, Direction::write, source, destination, offset, options);
}

}  // namespace sluice
