#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include <sluice/error.hpp>

// File helpers and assertions. They share no code with the library, so they can check its results.
namespace sluice::test {

using Bytes = std::string;

[[nodiscard]] Bytes random_bytes(std::size_t size, unsigned seed = 1);
[[nodiscard]] Bytes contents_of(const std::string& file);
void put_file(const std::string& file, const Bytes& bytes);
/// Drops the file from the page cache.
void evict(const std::string& file);
[[nodiscard]] std::size_t entries_in(const std::filesystem::path& directory);
/// Counts Sluice's threads. The count excludes io_uring's workers, which Linux starts and ends.
[[nodiscard]] std::size_t own_threads();

[[nodiscard]] std::optional<std::string> why_no_hdf5();

/// Returns what `action` prints on standard error.
[[nodiscard]] std::string printed_by(const std::function<void()>& action);

/// Compares bytes, and reports the first difference instead of printing megabytes.
testing::AssertionResult same_bytes(std::string_view found, std::string_view expected);
/// Checks that `action` throws an Error of `kind` whose message contains `words`.
testing::AssertionResult fails_with(ErrorKind kind, const std::string& words,
                                    const std::function<void()>& action);

/// A fresh directory. The destructor removes the directory and its contents.
class Scratch {
 public:
  /// The default avoids the temporary directory, which is often a tmpfs without O_DIRECT.
  explicit Scratch(const std::filesystem::path& parent = std::filesystem::current_path());
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  [[nodiscard]] const std::filesystem::path& directory() const { return directory_; }
  [[nodiscard]] std::string path(const std::string& name) const { return directory_ / name; }
  /// Writes a file, and returns its path.
  [[nodiscard]] std::string file(const Bytes& bytes, const std::string& name = "data") const;

 private:
  std::filesystem::path directory_;
};

}  // namespace sluice::test

#define SLUICE_SKIP_WITHOUT_HDF5() \
  if (const auto reason = sluice::test::why_no_hdf5()) GTEST_SKIP() << *reason
