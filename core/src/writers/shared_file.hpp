#pragma once

#include <atomic>
#include <filesystem>

#include "arrays/array_write.hpp"

// The destinations of a `CollectiveWriter`'s write.
namespace sluice::detail {

/// The hooks that a checkpoint or a series runs in the background, before and after a file gets its
/// final name.
class Publication {
 public:
  virtual ~Publication() = default;

  /// Called on each rank, once its own bytes are written.
  virtual void prepare() {}
  /// The next two are called only on the rank that renames the file. `fd` is the open file.
  virtual void before_naming(int /*fd*/) {}
  virtual void after_naming() {}

  /// Whether this rank has given the file its final name.
  std::atomic<bool> has_named_file = false;
};

/// A file with one writer.
class SingleWriterFile final : public NewFile {
 public:
  using NewFile::NewFile;

  void publish() override;

  std::shared_ptr<Publication> publication;
};

/// One rank's handle to a file that all ranks write under a hidden name. No rank may use MPI in the
/// background, so the ranks find out through the file system which of them finishes last. That rank
/// gives the file its final name.
class SharedFile final : public Destination {
 public:
  /// The length of the random suffix of a hidden name. The folder of data files has the same
  /// suffix.
  static constexpr std::size_t token_letters = 16;
  [[nodiscard]] static std::string fresh_token();
  /// The prefix of the hidden names for `name`, which no other file in the folder shares.
  [[nodiscard]] static std::string prefix_for(const std::filesystem::path& name);
  /// The name of the folder for the data files of `file`.
  [[nodiscard]] static std::string data_folder_of(const std::filesystem::path& file,
                                                  std::string_view token);

  /// Creates the hidden file, on rank 0. Returns the file system's preferred write size.
  static std::size_t create(const std::filesystem::path& hidden, const std::filesystem::path& name);
  /// Removes a hidden file and its ranks' marker files. Also removes its data files, unless the
  /// file has another hard link.
  static void remove(const std::filesystem::path& hidden) noexcept;
  /// Calls `remove` for every entry of `folder` whose name begins with `prefix`.
  static void remove_all(const std::filesystem::path& folder, std::string_view prefix);

  struct Part {
    std::filesystem::path name;
    std::filesystem::path hidden;
    /// This rank's data file, relative to the folder. Empty if the rank's values go to the hidden
    /// file.
    std::string data_file;
    unsigned rank;
    unsigned ranks;
    /// On rank 0, if there are data files: the entire content of the hidden file.
    std::optional<FileFrame> main_frame;
  };
  SharedFile(Part part, std::shared_ptr<Publication> publication)
      : part_(std::move(part)), publication_(std::move(publication)) {}

  /// A rank that has no frame passes the size 0.
  Storage open(std::uint64_t size) override;
  void publish() override;
  [[nodiscard]] std::filesystem::path name() const override { return part_.name; }

 private:
  [[nodiscard]] std::filesystem::path own_file() const;
  [[nodiscard]] bool is_last_to_finish() const;

  Part part_;
  std::shared_ptr<Publication> publication_;
  std::optional<Storage> storage_;
};

}  // namespace sluice::detail
