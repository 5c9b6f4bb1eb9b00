#pragma once

#include <memory>
#include <vector>

#include "arrays/array_task.hpp"
#include "arrays/encoded_arrays.hpp"
#include "formats/file_layout.hpp"

namespace sluice::detail {

/// The file that an `ArrayWrite` writes to.
class Destination {
 public:
  virtual ~Destination() = default;
  /// Returns the file, extended to `size` bytes.
  [[nodiscard]] virtual Storage open(std::uint64_t size) = 0;
  /// Makes the file durable and gives it its final name. Called once everything has been written.
  virtual void publish() = 0;
  /// The file's final name, after resolving any symbolic links that the write follows.
  [[nodiscard]] virtual std::filesystem::path name() const = 0;
};

/// A new file with a single writer. The destructor discards the file unless it was published.
class NewFile : public Destination {
 public:
  explicit NewFile(std::string name, Links links = Links::follow)
      : name_(std::move(name)), links_(links) {}
  NewFile(const NewFile&) = delete;
  NewFile& operator=(const NewFile&) = delete;
  ~NewFile() override;

  /// Creates the file, and throws if that fails. `open` calls this too.
  void create();
  Storage open(std::uint64_t size) override;
  void publish() override { storage_->commit(); }
  [[nodiscard]] std::filesystem::path name() const override;

 protected:
  [[nodiscard]] const Storage& storage() const { return *storage_; }

 private:
  std::string name_;
  Links links_;
  std::optional<Storage> storage_;
};

/// Preallocates `size` bytes. A full disk is then reported at once, and `O_DIRECT` writes are not
/// serialized by extending the file.
void preallocate(const Storage& storage, std::uint64_t size);

/// Truncates the file to `size` bytes, which frees any preallocated space beyond.
void truncate_to(const Storage& storage, std::uint64_t size);

void write_metadata(const Storage& file, const FileFrame& frame, const RequestContext& context);

/// A task that writes a `FileFrame` and some boxes, with their checksums.
class ArrayWrite final : public ArrayTask<Task> {
 public:
  ArrayWrite(std::unique_ptr<Destination> destination, FileFrame frame, const Options& options);

  /// Adds a box. `view` holds the box's elements, and its memory must stay valid until the write
  /// has ended.
  void add(const ArraySpec& array, const StoredBox& stored, const PlacedView& view,
           const std::optional<kernels::Conversion>& conversion = std::nullopt);
  /// Like `add`, for values that will already be in their stored form when the write starts.
  /// `number` is the array's index in the `EncodedArrays` that is passed to `follow`.
  void add_encoded(const ArraySpec& array, StoredBox stored, const PlacedView& view,
                   std::size_t number);
  /// The callback that writes the compressed arrays. It writes their chunks to the file, and adds
  /// their metadata to the frame.
  using WriteChunks = std::function<Receipt(const Storage&, FileFrame&, const RequestContext&)>;
  void add_chunks(std::uint64_t bytes, int node, WriteChunks write);
  void follow(std::unique_ptr<EncodedArrays> encoded) { encoded_ = std::move(encoded); }

  [[nodiscard]] std::uint64_t bytes() const override { return bytes_; }
  [[nodiscard]] int node() const override { return node_; }
  [[nodiscard]] Direction direction() const override { return Direction::write; }
  [[nodiscard]] std::filesystem::path saved_file() const override { return destination_->name(); }
  Receipt start(const RequestContext& context) override;

 private:
  std::unique_ptr<Destination> destination_;
  FileFrame frame_;
  Options options_;
  std::uint64_t bytes_ = 0;
  int node_ = any_node;
  std::deque<ArraySpec> arrays_;
  /// The boxes that need no stage. Each is written by one plain transfer.
  std::vector<BoxPlan> plain_;
  Pipeline pipeline_{Direction::write, options_};
  WriteChunks write_chunks_;
  std::unique_ptr<EncodedArrays> encoded_;
  std::vector<std::pair<ChecksumTable, std::size_t>> encoded_tables_;
};

}  // namespace sluice::detail
