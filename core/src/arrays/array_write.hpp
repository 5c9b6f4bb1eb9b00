#pragma once

#include <memory>
#include <vector>

#include "arrays/array_task.hpp"
#include "arrays/encoded_arrays.hpp"
#include "formats/file_layout.hpp"

namespace sluice::detail {

/// The file that a write of arrays fills.
class Destination {
 public:
  virtual ~Destination() = default;
  /// It has its full size on return.
  [[nodiscard]] virtual Storage open(std::uint64_t size) = 0;
  /// All has been written, and is to become durable and take its name.
  virtual void publish() = 0;
  /// The name that it is to take, after the symbolic links that are followed.
  [[nodiscard]] virtual std::filesystem::path name() const = 0;
};

/// A new file under one name, with one writer. It is dropped unless it is published.
class NewFile : public Destination {
 public:
  explicit NewFile(std::string name, Links links = Links::follow)
      : name_(std::move(name)), links_(links) {}
  NewFile(const NewFile&) = delete;
  NewFile& operator=(const NewFile&) = delete;
  ~NewFile() override;

  /// Throws if it cannot be made. `open` does this too.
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

/// Gives a file room for `size` bytes. A full disk then shows at once, and writes past the page
/// cache need not take turns.
void reserve_room(const Storage& storage, std::uint64_t size);

/// Gives back the room behind `size`.
void cut_to(const Storage& storage, std::uint64_t size);

void write_metadata(const Storage& file, const FileFrame& frame, const RequestContext& context);

/// The write of a frame and of some boxes, with their checksums.
class ArrayWrite final : public ArrayTask<Task> {
 public:
  ArrayWrite(std::unique_ptr<Destination> destination, FileFrame frame, const Options& options);

  /// `view` has the elements of the box, and must last until the write has ended.
  void add(const ArrayHeading& array, const StoredBox& stored, const PlacedView& view,
           const std::optional<kernels::Conversion>& conversion = std::nullopt);
  /// The same for values that will have their stored form by the start, as the array `number` of
  /// those that `follow` has got.
  void add_encoded(const ArrayHeading& array, StoredBox stored, const PlacedView& view,
                   std::size_t number);
  /// For the compressed arrays. `write` puts their chunks into the file, and the rest into the
  /// frame.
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
  std::deque<ArrayHeading> arrays_;
  /// Those that are one plain transfer each.
  std::vector<BoxPlan> plain_;
  Pipeline pipeline_{Direction::write, options_};
  WriteChunks write_chunks_;
  std::unique_ptr<EncodedArrays> encoded_;
  std::vector<std::pair<ChecksumTable, std::size_t>> encoded_tables_;
};

}  // namespace sluice::detail
