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

/// How many scratch files a run creates, which decides the size of each.
struct ScratchFileCounts {
  /// Files that are striped into one target, and divide its size among them.
  std::size_t members = 1;
  /// Ranks on this machine, whose scratch files may be on the same disk.
  std::size_t ranks = 1;
};

/// The storage that a benchmark runs on: a file or device that the user named, a scratch file in a
/// directory that the user named, or a striped set of such targets.
class BenchTarget {
 public:
  /// A scratch file gets `file_size` bytes. By default it gets a size that holds `largest_request`.
  BenchTarget(std::string given, std::optional<std::uint64_t> file_size,
              std::uint64_t largest_request, ScratchFileCounts counts = {});

  BenchTarget(std::vector<BenchTarget> members, std::uint64_t stripe);

  /// Divides the target into `parts` equal slices, and restricts it to slice number `index`.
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
  /// Empty unless the target is striped.
  [[nodiscard]] const std::vector<BenchTarget>& members() const { return members_; }
  [[nodiscard]] std::uint64_t stripe() const { return stripe_; }

  /// Writes all of a scratch file, which is empty until then.
  void fill_scratch(std::uint64_t seed) const;
  [[nodiscard]] Storage open(Mode mode) const;
  /// Opens the target as an NVMe controller, which for a file is the emulated controller. The
  /// target must not be striped.
  [[nodiscard]] Storage open_as_controller() const {
    return Storage(is_controller_ ? name_to_open() : "emulated:" + name_);
  }

  /// Returns the offset, a multiple of `step`, of the next `bytes` in a cyclic walk through the
  /// target. All rows share the walk, so that no row finds its bytes in the CPU's caches.
  [[nodiscard]] std::uint64_t walk(std::uint64_t bytes, std::uint64_t step);

  /// Returns `message` with the scratch file's internal name replaced by "the scratch file in DIR".
  [[nodiscard]] std::string in_users_terms(std::string message) const;

 private:
  [[nodiscard]] Error in_users_terms(const Error& error) const;
  [[nodiscard]] std::string name_to_open() const;

  std::string given_;
  detail::TargetName parsed_;
  /// Kept open, so that a drive is reset and shut down once per run, not once per row.
  std::optional<Storage> drive_;
  /// The file is discarded at once, so it has no name and cannot be left behind.
  std::optional<Storage> scratch_;
  /// The name of the file or the drive.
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
