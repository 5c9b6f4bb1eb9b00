#pragma once

#include <atomic>
#include <filesystem>

#include "arrays/array_write.hpp"

// Where the write of a `JointWriter` goes.
namespace sluice::detail {

/// What a checkpoint or a series does around a file's taking its name, in the background.
class Publication {
 public:
  virtual ~Publication() = default;

  /// On each rank, once its own bytes are written.
  virtual void prepare() {}
  /// The next two run on the one rank that names the file, which is open as `fd`.
  virtual void before_naming(int /*fd*/) {}
  virtual void after_naming() {}

  /// Whether this rank has named the file.
  std::atomic<bool> has_named_file = false;
};

/// A file with one writer.
class SoleFile final : public NewFile {
 public:
  using NewFile::NewFile;

  void publish() override;

  std::shared_ptr<Publication> publication;
};

/// One rank's hold on a file that all ranks fill under a hidden name. No rank may use MPI in the
/// background, so they learn through the folder which of them has finished last. That one gives the
/// file its name.
class SharedFile final : public Destination {
 public:
  /// Of the random end of a hidden name, which a folder of data files has too.
  static constexpr std::size_t token_letters = 16;
  [[nodiscard]] static std::string fresh_token();
  /// How hidden names begin that belong to this name, and to no other in its folder.
  [[nodiscard]] static std::string prefix_for(const std::filesystem::path& name);
  /// The name of the folder for the data files of `file`.
  [[nodiscard]] static std::string data_folder_of(const std::filesystem::path& file,
                                                  std::string_view token);

  /// On rank 0. Returns the file system's preferred size of a write.
  static std::size_t create(const std::filesystem::path& hidden, const std::filesystem::path& name);
  /// Removes a hidden file, and what its ranks have left. Its data files go too, unless the file
  /// has another name.
  static void remove(const std::filesystem::path& hidden) noexcept;
  /// The same for all in a folder whose names begin with `prefix`.
  static void remove_all(const std::filesystem::path& folder, std::string_view prefix);

  struct Part {
    std::filesystem::path name;
    std::filesystem::path hidden;
    /// Relative to the folder. Empty if this rank's values go to the hidden file.
    std::string data_file;
    unsigned rank;
    unsigned ranks;
    /// On rank 0, if it has a data file: all of the hidden file.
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
