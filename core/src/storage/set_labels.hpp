#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <vector>

#include "base/process.hpp"
#include "storage/stripe_label.hpp"

namespace sluice::detail {

/// The labels of all members of a stripe set. They prevent opening the set with other members,
/// another order or another stripe size than it was written with. They also record the set's size,
/// so that a truncated member is detected.
class SetLabels {
 public:
  /// `members` has null for each member that is not a regular file, and so cannot carry a label.
  /// Throws if the labels contradict `members` or `stripe`.
  SetLabels(std::vector<File*> members, std::uint64_t stripe);

  /// The size that the labels recorded when the set was opened, or nothing if there were no labels.
  [[nodiscard]] std::optional<std::uint64_t> recorded_size() const { return recorded_size_; }

  /// Called when the set is found to hold data. If the set was empty when it was opened, this
  /// checks the labels.
  void notice_bytes();
  /// Labels every member. Called before the first byte is written.
  void put_on_members();
  /// Why a size is recorded. `growth` updates only one member's label, as a safeguard in case the
  /// process is killed before the sync or close, which updates all labels.
  enum class Trigger { growth, sync_or_close };
  /// Records that the set has reached `size` bytes, if this process has written to the set.
  void record(std::uint64_t size, Trigger trigger);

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
