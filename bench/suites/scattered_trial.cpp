#include "suites/scattered_trial.hpp"

#include <algorithm>
#include <unordered_set>

#include <sluice/transfer.hpp>

namespace sluice::bench {

ScatteredTrial::ScatteredTrial(const Case& point, RegistrationMode registration_mode,
                               std::uint64_t places, bool holds_file, Direction direction)
    : CaseTrial(point, direction == Direction::write ? Mode::update : Mode::read, places),
      places_(places),
      writes_(direction == Direction::write),
      random_(point.workspace->fresh_seed()) {
  if (registration_mode == RegistrationMode::each) return;
  registration_ = holds_file ? Registration(storage_, point.space)
                             : registration_of(memory_->span(0, places * point.size),
                                               {0, point.target->size()});
}

std::uint64_t ScatteredTrial::usual_places(const Case& point) {
  const std::uint64_t footprint = std::max<std::uint64_t>(point.size, buffer_alignment);
  const bool evicts = point.cache == Cache::cold && point.target->has_page_cache();
  // Several times the depth, so that most of a pass runs at that depth.
  const std::uint64_t wanted = std::max<std::uint64_t>(
      (evicts ? 4 * detail::mib : pass_bytes) / footprint,
      std::min(std::uint64_t{8} * point.options.depth, detail::gib / footprint));
  // A cold pass touches little of the target, so that its requests do not warm each other.
  return std::max<std::uint64_t>(
      evicts ? std::min(wanted, point.target->size() / 16 / footprint) : wanted, 1);
}

void ScatteredTrial::warm_up() {
  const std::uint64_t requests = std::min<std::uint64_t>(most_requests_per_pass(), 256);
  prepare(requests);
  run(requests);
  (void)cache_.take_figures();
}

Receipt ScatteredTrial::read_one(std::uint64_t request) const {
  return read(Stream{}, place_of(request), storage_, offsets_[request],
              {.path = case_.options.path});
}

void ScatteredTrial::prepare(std::uint64_t requests) {
  std::uniform_int_distribution<std::uint64_t> block(0, case_.target->size() / case_.size - 1);
  // Writes must not overlap, or the check could not tell which one won. Cold reads must not share a
  // page.
  const bool evicts = case_.cache == Cache::cold && case_.target->has_page_cache();
  const std::uint64_t unit = writes_ ? case_.size : buffer_alignment;
  std::unordered_set<std::uint64_t> taken;
  offsets_.clear();
  while (offsets_.size() < requests) {
    const std::uint64_t offset = block(random_) * case_.size;
    if (!(writes_ || evicts) || taken.insert(offset / unit).second) offsets_.push_back(offset);
  }
  latencies_.assign(requests, {});
  const Span memory = memory_->span(0, requests * case_.size);
  if (case_.is_managed()) migrate(memory, true);
  // The poison is random, since a constant could equal the file's own bytes for some requests.
  filling_ = random_content(case_.workspace->fresh_seed());
  inspector_.fill(memory, filling_);
  cache_.begin_pass({0, case_.target->size()});
  if (writes_) cache_.require_for_writes();
}

Content ScatteredTrial::expected() const {
  return [this, stored = stored_content(storage_, 0)](Extent piece, std::byte* out) {
    for (std::uint64_t at = piece.offset; at < piece.end();) {
      const std::uint64_t within = at % case_.size;
      const std::uint64_t size = std::min(case_.size - within, piece.end() - at);
      stored({offsets_[at / case_.size] + within, size}, out + (at - piece.offset));
      at += size;
    }
  };
}

void ScatteredTrial::check_bytes(const Pass& pass) {
  inspector_.expect(memory_->span(0, pass.bytes), expected(), [this](std::uint64_t at) {
    return offsets_[at / case_.size] + at % case_.size;
  });
}

void ScatteredTrial::check(const Pass& pass) {
  cache_.end_pass();
  // Sync now, so that this pass's write-back does not run during the next timed pass.
  if (writes_) storage_.sync();
  check_bytes(pass);
  // Memory now equals the target. After writes, also check that it was the target that changed, not
  // the memory.
  writes_ ? inspector_.expect(memory_->span(0, pass.bytes), filling_, 0)
          : cache_.require_for_reads(pass);
  sample_.add(latencies_);
}

Figures ScatteredTrial::take_figures() {
  Figures figures = CaseTrial::take_figures();
  sample_.move_into(figures);
  return figures;
}

std::vector<RegistrationMode> scattered_registration_modes(const Sweep& sweep, const Case& point) {
  // On an `nvme:` drive, `held` saves each request from mapping and unmapping its memory for DMA.
  const bool drives = point.options.path == Path::direct && !point.target->has_page_cache();
  if (point.can_map_file() || drives)
    return chosen_or(sweep.registration_modes, all_registration_modes);
  return {RegistrationMode::each};
}

}  // namespace sluice::bench
