#include "storage/set_labels.hpp"

#include <algorithm>
#include <functional>
#include <random>

#include "base/fail.hpp"

namespace sluice::detail {

SetLabels::SetLabels(std::vector<File*> members, std::uint64_t stripe)
    : members_(std::move(members)), stripe_(stripe) {
  starts_afresh_ = are_all_empty();
  awaits_bytes_ = starts_afresh_;
  if (starts_afresh_) return;
  const Labels labels = read_all();
  require_fit(labels);
  for (const auto& label : labels) {
    if (label) recorded_size_ = std::max(recorded_size_.value_or(0), label->size);
  }
}

SetLabels::Labels SetLabels::read_all() const {
  Labels labels(members_.size());
  // Another process may be labelling the members, and it records a size only after all have labels.
  // So if one label has a size, a second pass finds any label that the first pass missed.
  for (int pass = 0; pass < 2; ++pass) {
    for (std::size_t position = 0; position < labels.size(); ++position) {
      if (members_[position] != nullptr && !labels[position])
        labels[position] = StripeLabel::of(*members_[position]);
    }
  }
  return labels;
}

/// Empty files can be reused for a new set, whatever their labels say.
bool SetLabels::are_all_empty() const {
  return std::ranges::all_of(members_,
                             [](File* member) { return member != nullptr && member->size() == 0; });
}

void SetLabels::require_fit(const Labels& labels) const {
  const StripeLabel* first = nullptr;
  const File* first_member = nullptr;
  bool is_complete = false;
  for (std::size_t position = 0; position < labels.size(); ++position) {
    if (!labels[position]) continue;
    const StripeLabel& label = *labels[position];
    const File& member = *members_[position];
    if (label.position != position || label.members != members_.size() || label.stripe != stripe_) {
      fail(
          ErrorKind::invalid_argument,
          "{} was written as member {} of {} with a stripe of {} bytes, and is opened as member {} "
          "of {} with a stripe of {}; {} says so",
          member.name(), label.position + 1, label.members, label.stripe, position + 1,
          members_.size(), stripe_, StripeLabel::describe_location(member));
    }
    if (first != nullptr && label.set != first->set) {
      fail(ErrorKind::invalid_argument, "{} and {} belong to different stripe sets",
           first_member->name(), member.name());
    }
    first = &label;
    first_member = &member;
    is_complete |= label.size > 0;
  }
  for (std::size_t position = 0; is_complete && position < labels.size(); ++position) {
    if (members_[position] == nullptr || labels[position]) continue;
    fail(ErrorKind::invalid_argument,
         "{} has no stripe label, and {} has: it is another file, or a copy that was made without "
         "'cp -a'. If it is the right one, remove {} and those of the other members",
         members_[position]->name(), first_member->name(),
         StripeLabel::describe_location(*first_member));
  }
}

void SetLabels::notice_bytes() {
  if (!awaits_bytes_) return;
  if (!has_tried_labels_) require_fit(read_all());
  awaits_bytes_ = false;
}

/// Returns the set's id. Several processes may create one set at once, and all must arrive at the
/// same id. `labels` must have been read before the members were last found empty.
std::uint64_t SetLabels::agree_on_set(const Labels& labels) const {
  for (const auto& label : labels) {
    if (label && !starts_afresh_) return label->set;
  }
  const auto first = static_cast<std::size_t>(
      std::ranges::find_if(members_, [](File* member) { return member != nullptr; }) -
      members_.begin());
  if (const auto& old = labels[first]) {
    const bool is_just_begun = old->size == 0 && old->position == first &&
                               old->members == members_.size() && old->stripe == stripe_;
    if (is_just_begun) return old->set;
    // The id must differ from the id of the emptied set, since copies of old members may remain.
    std::seed_seq mix{old->set >> 32, old->set, old->position, std::uint64_t{members_.size()},
                      stripe_};
    return std::mt19937_64(mix)();
  }
  // The first process to write its label determines the id for all.
  std::random_device random;
  StripeLabel own = label_for(first, 0);
  own.set = std::uint64_t{random()} << 32 | random();
  (void)own.put_on(*members_[first], StripeLabel::Existing::keep);
  return StripeLabel::of(*members_[first]).value_or(own).set;
}

StripeLabel SetLabels::label_for(std::size_t position, std::uint64_t size) const {
  return {set_, position, members_.size(), stripe_, size};
}

void SetLabels::put_on_members() {
  if (has_tried_labels_) return;
  const std::lock_guard lock(*writing_);
  if (has_tried_labels_ || std::ranges::all_of(members_, std::logical_not())) return;
  Labels labels = read_all();
  // Another process may have labelled and written the members at any time since they were opened.
  if (starts_afresh_ && !are_all_empty()) {
    starts_afresh_ = false;
    labels = read_all();
  }
  if (!starts_afresh_) require_fit(labels);
  set_ = agree_on_set(labels);
  are_all_labelled_ = true;
  for (std::size_t position = 0; position < members_.size(); ++position) {
    File* member = members_[position];
    if (member == nullptr || (!starts_afresh_ && labels[position])) continue;
    are_all_labelled_ &= label_for(position, 0).put_on(*member);
    // After a power failure, no member may lack a label while another member's label has a size.
    member->sync_with_attributes();
  }
  has_tried_labels_ = true;
}

void SetLabels::record(std::uint64_t size, Trigger trigger) {
  if (!has_tried_labels_ || !are_all_labelled_) return;
  // Writing a label costs as much as a small write, so a growing set is relabelled at most once per
  // stripe.
  const bool is_growth = trigger == Trigger::growth;
  const std::lock_guard lock(*writing_);
  std::uint64_t& last = is_growth ? last_growth_ : last_settled_;
  const std::uint64_t known = std::max(last, recorded_size_.value_or(0));
  if (size <= known || (is_growth && divide_up(size, stripe_) == divide_up(known, stripe_))) return;
  for (std::size_t position = 0; position < members_.size(); ++position) {
    if (members_[position] == nullptr) continue;
    (void)label_for(position, size).put_on(*members_[position]);
    if (is_growth) break;
  }
  last = size;
}

}  // namespace sluice::detail
