// The `write` suite: one request at a time, over bytes that the target already has.

#include <algorithm>

#include <sluice/core.hpp>

#include "suites/case_trial.hpp"
#include "suites/suites.hpp"

namespace sluice::bench {
namespace {

class WriteTrial : public WalkingTrial {
 public:
  WriteTrial(const Case& point, Sync sync) : WalkingTrial(point, Mode::update), sync_(sync) {
    // Starts the threads, and touches the buffers, that the row's requests will use.
    const bool whole = case_.options.path == Path::naive;
    const Span warm_up = memory_->span(0, whole ? case_.size : std::min(case_.size, pass_bytes));
    inspector_.fill(warm_up, random_content(case_.workspace->fresh_seed()));
    write(Stream{}, storage_, warm_up, 0, case_.options);
    storage_.sync();
  }

  void prepare(std::uint64_t requests) override {
    next_window(requests);
    content_ = random_content(case_.workspace->fresh_seed());
    if (case_.is_managed()) migrate(window_memory(), true);
    inspector_.fill(window_memory(), content_);
    cache_.begin_pass(window_);
    cache_.require_for_writes();
  }

  Receipt run(std::uint64_t requests) override {
    Receipt receipt;
    for (std::uint64_t i = 0; i < requests; ++i) {
      receipt += write(Stream{}, storage_, place_of(i), offset_of(i), case_.options);
      if (sync_ == Sync::data) storage_.sync();
    }
    return receipt;
  }

  void check(const Pass& /*pass*/) override {
    cache_.end_pass();
    // Sync now, so that this pass's write-back does not run during the next timed pass.
    storage_.sync();
    const auto back = case_.workspace->buffer(Space::host, std::min(window_.size, pass_bytes));
    const bool reads_back_by_mapping = !storage_.why_unavailable(Path::mapped, Space::host);
    for (std::uint64_t at = 0; at < window_.size; at += back->size()) {
      const Span part = back->span(0, std::min(back->size(), window_.size - at));
      // Read back by a method that no write uses. The buffer needs no poison: the seed is new, so
      // the buffer cannot already hold these bytes.
      if (!reads_back_by_mapping) {
        inspector_.fill(part, stored_content(storage_, window_.offset + at));
      } else {
        read(part, storage_, window_.offset + at, {.path = Path::mapped});
      }
      const auto expected = [&](Extent piece, std::byte* out) {
        content_({at + piece.offset, piece.size}, out);
      };
      inspector_.expect(part, expected, window_.offset + at);
    }
  }

 private:
  Sync sync_;
  Content content_;
};

}  // namespace

void plan_write(Plan& plan) {
  plan.for_each_case("write", {Direction::write, {Cache::warm}}, [&](const Case& point) {
    for (const Sync sync : chosen_or(plan.sweep().syncs, all_syncs)) {
      plan.add({point.name("write").with("sync", to_string(sync)), point.group(Direction::write),
                [point, sync] { return std::make_unique<WriteTrial>(point, sync); }});
    }
  });
}

}  // namespace sluice::bench
