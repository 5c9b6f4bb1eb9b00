#include "arrays/array_write.hpp"

#include <fcntl.h>

#include "schedule/operation.hpp"

namespace sluice::detail {
namespace {

/// Pieces that follow each other are one write.
void write_joined(StorageState& storage, const std::map<std::uint64_t, std::string>& pieces,
                  const RequestContext& context) {
  for (auto next = pieces.begin(); next != pieces.end();) {
    const std::uint64_t start = next->first;
    std::string bytes;
    for (; next != pieces.end() && next->first == start + bytes.size(); ++next)
      bytes += next->second;
    Operation(Direction::write, {{bytes.data(), bytes.size(), Space::host}}, storage, start,
              {.page_cache = PageCache::use})
        .run(context);
  }
}

}  // namespace

NewFile::~NewFile() {
  try {
    if (storage_ && !storage_->state()->writes->is_committed()) storage_->discard();
  } catch (const std::exception&) {
    // Closing it drops the file too.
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
  reserve_room(*storage_, size);
  return *storage_;
}

void reserve_room(const Storage& storage, std::uint64_t size) {
  File& file = *storage.state()->file;
  file.before_write({0, size});
  const auto length = static_cast<off_t>(size);
  int result = 0;
  while ((result = fallocate(file.fd(), 0, 0, length)) != 0 && errno == EINTR) {
  }
  if (result != 0 && (errno != EOPNOTSUPP || ftruncate(file.fd(), length) != 0))
    fail_system(ErrorKind::io, errno, "cannot make room for {} bytes in {}", size, file.name());
}

ArrayWrite::ArrayWrite(std::unique_ptr<Destination> destination, FileFrame frame,
                       const Options& options)
    : destination_(std::move(destination)), frame_(std::move(frame)), options_(options) {}

void ArrayWrite::add(const ArrayHeading& array, const StoredChunk& chunk, const PlacedView& view,
                     const std::optional<kernels::Conversion>& conversion) {
  // The pipeline joins smaller ones into batches, and writes several of those at once.
  constexpr std::size_t smallest_worth_a_transfer = 64 * mib;
  if (chunk.box.count() == 0) return;
  bytes_ += chunk.size;
  if (view.memory.space != Space::host) node_ = view.memory.device.numa_node();
  ChunkPlan plan(arrays_.emplace_back(array), chunk, view, conversion);
  plan.is_always_copied =
      chunk.checksums && options_.path != Path::direct && !is_vendors(options_.path);
  if (plan.needs_no_stage() && (!encoded_ || chunk.size >= smallest_worth_a_transfer)) {
    plain_.push_back(std::move(plan));
  } else {
    pipeline_.chunks.push_back(std::move(plan));
  }
}

void ArrayWrite::add_encoded(const ArrayHeading& array, StoredChunk chunk, const PlacedView& view,
                             std::size_t number) {
  encoded_tables_.emplace_back(*std::exchange(chunk.checksums, std::nullopt), number);
  add(array, chunk, view);
}

Receipt ArrayWrite::start(const RequestContext& context) {
  if (encoded_) encoded_->finish();
  const Storage file = destination_->open(frame_.size);
  StorageState& storage = *file.state();
  Receipt receipt;
  for (const ChunkPlan& chunk : plain_) {
    const TraceLabel label(if_tracing(chunk.array->name));
    receipt +=
        Operation(Direction::write, chunk.memory.span(), storage, chunk.stored.offset, options_)
            .run(context);
  }
  for (ChunkPlan& chunk : pipeline_.chunks) {
    chunk.storage = &storage;
    Execution(storage, {Direction::write, {}, chunk.memory.space, options_}, chunk.memory.device)
        .require_path();
  }
  receipt += pipeline_.run(context);
  for (const ChunkPlan& chunk : pipeline_.chunks) {
    if (const auto& table = chunk.stored.checksums)
      frame_.metadata[table->offset] = table->encode(chunk.checksums);
  }
  for (const auto& [table, number] : encoded_tables_)
    frame_.metadata[table.offset] = table.encode(encoded_->checksums_of(number));
  write_joined(storage, frame_.metadata, context);
  context.require_not_cancelled();
  destination_->publish();
  return receipt;
}

}  // namespace sluice::detail
