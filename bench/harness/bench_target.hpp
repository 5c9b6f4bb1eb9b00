#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include <sluice/storage.hpp>

#include "io/target_name.hpp"

namespace sluice::bench {

/// A target as the benchmark uses it: the user's own, or a scratch file in the user's directory.
class BenchTarget {
 public:
  /// A scratch file gets `file_size` bytes or, without that, a size that holds `largest_request`.
  BenchTarget(std::string given, std::optional<std::uint64_t> file_size,
              std::uint64_t largest_request);

  [[nodiscard]] const std::string& given_name() const { return given_; }
  [[nodiscard]] bool is_scratch() const { return scratch_.has_value(); }
  [[nodiscard]] bool is_controller() const { return parsed_.is_controller(); }
  [[nodiscard]] bool has_page_cache() const { return !drive_.has_value(); }
  [[nodiscard]] const detail::TargetName& parsed_name() const { return parsed_; }
  [[nodiscard]] std::uint64_t size() const { return size_; }

  /// Writes all of a scratch file, which is empty until then.
  void fill_scratch(std::uint64_t seed) const;
  [[nodiscard]] Storage open(Mode mode) const {
    return Storage(parsed_.kind == detail::TargetName::Kind::emulated ? "emulated:" + name_ : name_,
                   mode);
  }
  /// A file gets the software controller in front of it.
  [[nodiscard]] Storage open_as_controller() const {
    return Storage(drive_ ? name_ : "emulated:" + name_);
  }

  /// The start of the next `bytes` in a walk through the target, a multiple of `step`. All rows
  /// share the walk, so that none finds its bytes in the CPU's caches.
  [[nodiscard]] std::uint64_t walk(std::uint64_t bytes, std::uint64_t step);

  /// `message`, with the scratch file called that.
  [[nodiscard]] std::string in_users_terms(std::string message) const;

 private:
  std::string given_;
  detail::TargetName parsed_;
  /// Kept open, so that a drive is reset and shut down once a run and not once a row.
  std::optional<Storage> drive_;
  /// Never committed, so it has no name and cannot be left behind.
  std::optional<Storage> scratch_;
  /// Of the file, or of the drive.
  std::string name_;
  std::uint64_t size_ = 0;
  std::uint64_t walked_ = 0;
};

}  // namespace sluice::bench
