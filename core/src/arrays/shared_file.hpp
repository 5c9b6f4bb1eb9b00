#pragma once

#include <filesystem>

#include "arrays/array_write.hpp"

namespace sluice::detail {

/// One rank's hold on a file that all ranks fill under a hidden name. No rank may use MPI in the
/// background, so each says that it has finished by a byte in the file. Whoever then finds all
/// those bytes set gives the file its name.
class SharedFile {
 public:
  /// On one rank. The result keeps other writers from taking the file for abandoned.
  [[nodiscard]] static Descriptor create(const std::filesystem::path& hidden,
                                         const std::filesystem::path& name, std::uint64_t size);

  /// `marks` has a byte for each rank.
  SharedFile(std::filesystem::path hidden, std::filesystem::path name, Extent marks, unsigned rank);

  [[nodiscard]] const Storage& storage() const { return storage_; }
  /// Makes this rank's part durable. Returns whether all ranks are known to have done so.
  [[nodiscard]] bool finish_own_part() const;
  /// Once they have. Any number of ranks may call it, and again.
  void put_in_place() const;
  void abandon() const;

 private:
  std::filesystem::path hidden_;
  std::filesystem::path name_;
  Extent marks_;
  unsigned rank_;
  Storage storage_;
};

}  // namespace sluice::detail
