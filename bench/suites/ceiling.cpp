// The `ceiling` suite: the peak copy bandwidth. It times a plain copy between pinned memory and the
// space, with no storage involved.

#include <algorithm>
#include <cstring>
#include <map>
#include <set>

#include "base/workers.hpp"
#include "memory/copy_stream.hpp"
#include "plan/thresholds.hpp"
#include "suites/suites.hpp"

namespace sluice::bench {
namespace {

using detail::is_host_memory;

Space pinned_space_for(Space space) {
  return detail::space_with(backend_of(space), detail::MemoryKind::pinned);
}

class CeilingTrial : public Trial {
 public:
  CeilingTrial(const Case& point, bool inward)
      : case_(point),
        per_pass_(requests_per_pass(point.size, pass_bytes)),
        inspector_(point.workspace->inspector(point.space)),
        to_(point.workspace->buffer(inward ? point.space : pinned_space_for(point.space),
                                    per_pass_ * point.size)),
        from_(point.workspace->buffer(inward ? pinned_space_for(point.space) : point.space,
                                      per_pass_ * point.size)),
        content_(random_content(point.workspace->fresh_seed())),
        stream_(detail::Device::current(backend_of(point.space))) {
    if (point.is_managed()) migrate((inward ? to_ : from_)->span(0, per_pass_ * point.size), true);
    inspector_.fill(from_->span(0, per_pass_ * point.size), content_);
    copy(0);
  }

  [[nodiscard]] std::uint64_t most_requests_per_pass() const override { return per_pass_; }

  void prepare(std::uint64_t requests) override {
    std::byte first{};
    content_({0, 1}, &first);
    inspector_.poison(to_->span(0, requests * case_.size), first);
  }

  Receipt run(std::uint64_t requests) override {
    for (std::uint64_t i = 0; i < requests; ++i) copy(i * case_.size);
    return {};
  }

  void check(const Pass& pass) override {
    inspector_.expect(to_->span(0, pass.requests * case_.size), content_, 0);
  }

 private:
  void copy(std::uint64_t at) {
    if (!is_host_memory(case_.space)) {
      stream_.copy(to_->data() + at, from_->data() + at, case_.size);
      return stream_.finish();
    }
    // Copy with as many threads as the paths use. With fewer, the result would not be an upper
    // bound.
    const unsigned workers = detail::default_threads(detail::any_node);
    detail::Pieces pieces(case_.size, detail::thresholds::copy_piece(case_.size, workers));
    detail::for_each_piece(pieces, {workers, detail::any_node}, [&](Extent piece) {
      std::memcpy(to_->data() + at + piece.offset, from_->data() + at + piece.offset, piece.size);
    });
  }

  Case case_;
  std::uint64_t per_pass_;
  Inspector& inspector_;
  std::shared_ptr<Buffer> to_;
  std::shared_ptr<Buffer> from_;
  Content content_;
  detail::CopyStream stream_;
};

}  // namespace

void plan_ceiling(Plan& plan) {
  std::map<std::string, std::set<std::uint64_t>> sizes_by_space;
  for (const Row& row : plan.rows) {
    const auto* suite = std::ranges::find(all_suites, row.name.word("suite"), &Suite::name);
    if (row.name.number("size") > 0 && suite->has_ceiling)
      sizes_by_space[row.name.word("space")].insert(row.name.number("size"));
  }
  for (const Space space : plan.usable_spaces("ceiling")) {
    std::set<std::uint64_t>& sizes = sizes_by_space[std::string(to_string(space))];
    if (plan.sweep().ceiling_named && (sizes.empty() || !plan.sweep().sizes.empty())) {
      for (const std::uint64_t size : plan.sizes(large_size())) sizes.insert(size);
    }
    for (const std::uint64_t size : sizes) {
      const Case point{nullptr, 0, space, Cache::warm, size, {}, &plan.workspace()};
      const RowName name = point.name("ceiling", "copy");
      for (const bool inward : {true, false}) {
        plan.add({name.with("direction", inward ? "in" : "out"),
                  point.group(inward ? Direction::read : Direction::write),
                  [point, inward] { return std::make_unique<CeilingTrial>(point, inward); }});
      }
    }
  }
}

}  // namespace sluice::bench
