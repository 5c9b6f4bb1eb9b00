#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <sluice/error.hpp>
#include <sluice/storage.hpp>

#include "storage/target_name.hpp"

namespace sluice::bench {

/// How many scratch files stand beside one.
struct Company {
  /// They make one target, and share its size.
  std::size_t members = 1;
  /// They may share its disk.
  std::size_t ranks = 1;
};

/// A target as the benchmark uses it: the user's own, a scratch file in the user's directory, or
/// several of those in stripes.
class BenchTarget {
 public:
  /// A scratch file gets `file_size` bytes or, without that, a size that holds `largest_request`.
  BenchTarget(std::string given, std::optional<std::uint64_t> file_size,
              std::uint64_t largest_request, Company company = {});

  BenchTarget(std::vector<BenchTarget> members, std::uint64_t stripe);

  /// From now on it is only part `index` of `parts`.
  void keep_part(unsigned index, unsigned parts);

  [[nodiscard]] const std::string& given_name() const { return given_; }
  [[nodiscard]] bool is_scratch() const { return scratch_.has_value(); }
  [[nodiscard]] bool is_all_scratch() const {
    return members_.empty() ? is_scratch()
                            : std::ranges::all_of(members_, &BenchTarget::is_scratch);
  }
  [[nodiscard]] bool is_controller() const { return is_controller_; }
  [[nodiscard]] bool has_page_cache() const { return has_page_cache_; }
  [[nodiscard]] const detail::TargetName& parsed_name() const { return parsed_; }
  [[nodiscard]] std::uint64_t size() const { return size_; }
  /// Empty unless it is striped.
  [[nodiscard]] const std::vector<BenchTarget>& members() const { return members_; }
  [[nodiscard]] std::uint64_t stripe() const { return stripe_; }

  /// Writes all of a scratch file, which is empty until then.
  void fill_scratch(std::uint64_t seed) const;
  [[nodiscard]] Storage open(Mode mode) const;
  /// A file gets the software controller in front of it. Not for a striped target.
  [[nodiscard]] Storage open_as_controller() const {
    return Storage(is_controller_ ? name_to_open() : "emulated:" + name_);
  }

  /// The start of the next `bytes` in a walk through the target, a multiple of `step`. All rows
  /// share the walk, so that none finds its bytes in the CPU's caches.
  [[nodiscard]] std::uint64_t walk(std::uint64_t bytes, std::uint64_t step);

  /// `message`, with the scratch file called that.
  [[nodiscard]] std::string in_users_terms(std::string message) const;

 private:
  [[nodiscard]] Error in_users_terms(const Error& error) const;
  [[nodiscard]] std::string name_to_open() const;

  std::string given_;
  detail::TargetName parsed_;
  /// Kept open, so that a drive is reset and shut down once a run and not once a row.
  std::optional<Storage> drive_;
  /// Discarded, so it has no name and cannot be left behind.
  std::optional<Storage> scratch_;
  /// Of the file, or of the drive.
  std::string name_;
  bool is_controller_ = parsed_.is_controller();
  bool has_page_cache_ = parsed_.kind != detail::TargetName::Kind::nvme;
  std::vector<BenchTarget> members_;
  std::uint64_t stripe_ = 0;
  std::optional<std::uint64_t> part_offset_;
  std::uint64_t size_ = 0;
  std::uint64_t walked_ = 0;
};

}  // namespace sluice::bench
