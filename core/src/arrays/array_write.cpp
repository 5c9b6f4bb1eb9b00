#include "arrays/array_write.hpp"

#include <fcntl.h>

#include "schedule/operation.hpp"

namespace sluice::detail {

// Adjacent pieces of metadata are merged into one write.
void write_metadata(const Storage& file, const FileFrame& frame, const RequestContext& context) {
  for (auto next = frame.metadata.begin(); next != frame.metadata.end();) {
    const std::uint64_t start = next->first;
    std::string bytes;
    for (; next != frame.metadata.end() && next->first == start + bytes.size(); ++next)
      bytes += next->second;
    Operation(Direction::write, {{bytes.data(), bytes.size(), Space::host}}, *file.state(), start,
              {.page_cache = PageCache::use})
        .run(context);
  }
}

NewFile::~NewFile() {
  try {
    if (storage_ && !storage_->state()->writes->is_committed()) storage_->discard();
  } catch (const std::exception&) {
    // Ignored, because closing the file discards it too.
  }
}

void NewFile::create() {
  if (!storage_) storage_ = storage_of_arrays(name_, Mode::replace, links_);
}

std::filesystem::path NewFile::name() const {
  return storage_ ? storage_->state()->file->replaced_name() : std::filesystem::absolute(name_);
}

Storage NewFile::open(std::uint64_t size) {
  create();
  preallocate(*storage_, size);
  return *storage_;
}

void preallocate(const Storage& storage, std::uint64_t size) {
  File& file = *storage.state()->file;
  file.before_write({0, size});
  const auto length = static_cast<off_t>(size);
  int result = 0;
  while ((result = fallocate(file.fd(), 0, 0, length)) != 0 && errno == EINTR) {
  }
  if (result != 0 && (errno != EOPNOTSUPP || ftruncate(file.fd(), length) != 0))
    fail_system(ErrorKind::io, errno, "cannot make room for {} bytes in {}", size, file.name());
}

void truncate_to(const Storage& storage, std::uint64_t size) {
  const File& file = *storage.state()->file;
  if (ftruncate(file.fd(), static_cast<off_t>(size)) != 0)
    fail_system(ErrorKind::io, errno, "cannot set the size of {}", file.name());
}

ArrayWrite::ArrayWrite(std::unique_ptr<Destination> destination, FileFrame frame,
                       const Options& options)
    : destination_(std::move(destination)), frame_(std::move(frame)), options_(options) {}

void ArrayWrite::add(const ArraySpec& array, const StoredBox& stored, const PlacedView& view,
                     const std::optional<kernels::Conversion>& conversion) {
  // Smaller boxes go through the pipeline, which merges them into batches and writes several
  // batches at once.
  constexpr std::size_t smallest_worth_a_transfer = 64 * mib;
  if (stored.box.count() == 0) return;
  bytes_ += stored.size;
  if (view.memory.space != Space::host) node_ = view.memory.device.numa_node();
  if (arrays_.empty() || arrays_.back() != array) arrays_.push_back(array);
  BoxPlan plan(arrays_.back(), stored, view, conversion);
  plan.is_always_copied =
      stored.checksums && options_.path != Path::direct && !is_vendors(options_.path);
  if (plan.needs_no_stage() && (!encoded_ || stored.size >= smallest_worth_a_transfer)) {
    plain_.push_back(std::move(plan));
  } else {
    pipeline_.plans.push_back(std::move(plan));
  }
}

void ArrayWrite::add_encoded(const ArraySpec& array, StoredBox stored, const PlacedView& view,
                             std::size_t number) {
  encoded_tables_.emplace_back(*std::exchange(stored.checksums, std::nullopt), number);
  add(array, stored, view);
}

void ArrayWrite::add_chunks(std::uint64_t bytes, int node, WriteChunks write) {
  bytes_ += bytes;
  if (node != any_node) node_ = node;
  write_chunks_ = std::move(write);
}

Receipt ArrayWrite::start(const RequestContext& outer) {
  RequestContext context = outer;
  // No other program can see the file before it is published, so the transfers need not watch it
  // for changes.
  context.guards_files = true;
  if (encoded_) encoded_->finish();
  const Storage file = destination_->open(frame_.size);
  StorageState& storage = *file.state();
  Receipt receipt;
  for (const BoxPlan& plan : plain_) {
    const TraceLabel label(if_tracing(plan.array->name));
    receipt +=
        Operation(Direction::write, plan.memory.span(), storage, plan.stored.offset, options_)
            .run(context);
  }
  for (BoxPlan& plan : pipeline_.plans) {
    plan.storage = &storage;
    Execution(storage, {Direction::write, {}, plan.memory.space, options_}, plan.memory.device)
        .require_path();
  }
  receipt += pipeline_.run(context);
  // This must precede adding the checksum tables, because it seals the metadata that the frame
  // holds at this point.
  if (write_chunks_) receipt += write_chunks_(file, frame_, context);
  for (const BoxPlan& plan : pipeline_.plans) {
    if (const auto& table = plan.stored.checksums)
      frame_.metadata[table->offset] = table->encode(plan.checksums);
  }
  for (const auto& [table, number] : encoded_tables_)
    frame_.metadata[table.offset] = table.encode(encoded_->checksums_of(number));
  write_metadata(file, frame_, context);
  context.require_not_cancelled();
  destination_->publish();
  // The unaligned edges of `O_DIRECT` writes stay in the page cache, so drop them. Each would
  // restart a later reader's readahead with single pages, which take twenty times as long to map as
  // large folios.
  if (receipt.uncached_bytes() > receipt.bytes() / 2)
    (void)posix_fadvise(storage.file->fd(), 0, 0, POSIX_FADV_DONTNEED);
  return receipt;
}

}  // namespace sluice::detail
