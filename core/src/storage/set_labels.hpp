#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <vector>

#include "base/process.hpp"
#include "storage/stripe_label.hpp"

namespace sluice::detail {

/// The labels of all members of a stripe set. They keep it from being opened in another shape than
/// it was written in, and remember its size, so that a member that has been cut is noticed.
class SetLabels {
 public:
  /// `members` has null for each that is no regular file, and so has no place for a label. Throws
  /// if the labels contradict it or `stripe`.
  SetLabels(std::vector<File*> members, std::uint64_t stripe);

  /// What the labels said of the size at the opening; nothing if there were none.
  [[nodiscard]] std::optional<std::uint64_t> recorded_size() const { return recorded_size_; }

  /// The set is not empty. If it was at the opening, its labels have yet to be checked.
  void notice_bytes();
  /// Before the first byte is written, every member gets its label.
  void put_on_members();
  /// Growth is noted on one member only, in case the process is killed before it settles the size.
  enum class Occasion { growth, sync_or_close };
  /// Notes that the set has held `size` bytes, if this process has written to it.
  void record(std::uint64_t size, Occasion occasion);

 private:
  using Labels = std::vector<std::optional<StripeLabel>>;

  [[nodiscard]] Labels read_all() const;
  [[nodiscard]] bool are_all_empty() const;
  void require_fit(const Labels& labels) const;
  [[nodiscard]] std::uint64_t agree_on_set(const Labels& labels) const;
  [[nodiscard]] StripeLabel label_for(std::size_t position, std::uint64_t size) const;

  std::vector<File*> members_;
  std::uint64_t stripe_;
  std::optional<std::uint64_t> recorded_size_;
  bool starts_afresh_ = false;
  std::atomic<bool> awaits_bytes_ = false;
  PerProcess<std::mutex> writing_;
  std::atomic<bool> has_tried_labels_ = false;
  bool are_all_labelled_ = false;
  std::uint64_t set_ = 0;
  std::uint64_t last_growth_ = 0;
  std::uint64_t last_settled_ = 0;
};

}  // namespace sluice::detail
