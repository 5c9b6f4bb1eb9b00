#include "plan/planner.hpp"

#include "plan/thresholds.hpp"
#include "plan/tuning.hpp"
#include "storage/lookup_mapping.hpp"

namespace sluice::detail {
namespace {

using namespace thresholds;

/// An O_DIRECT write drops the cached pages, which would make a Registration's mapping stale.
bool would_leave_a_mapping_stale(const Transfer& transfer, Facts& facts) {
  // The software controller writes through the page cache.
  return !transfer.reads() && !facts.drive.served_by_cpu && facts.has_any_registered_mapping();
}

void require_uncached(const Transfer& transfer, Facts& facts) {
  if (would_leave_a_mapping_stale(transfer, facts)) {
    fail(ErrorKind::unavailable,
         "a write past the page cache would leave the Registration of {} with stale bytes",
         facts.name);
  }
  facts.require_queues();
}

void require_direct(const Transfer& transfer, Facts& facts) {
  if (!is_host_memory(transfer.space)) facts.require_reach();
  require_uncached(transfer, facts);
}

class Planner {
 public:
  Planner(const Transfer& transfer, Extent part, Facts& facts, const RuledOut& ruled_out,
          Plan& plan)
      : transfer_(transfer),
        segments_(transfer.segments),
        options_(transfer.options),
        whole_(part),
        facts_(facts),
        drive_(facts.drive),
        ruled_out_(ruled_out),
        plan_(plan) {}

  void plan() {
    switch (options_.path) {
      case Path::automatic: return drive_.is_file ? automatic() : automatic_on_controller();
      case Path::naive: return add(Executor::plain, AccessMethod::calls, whole_);
      case Path::staged: return staged();
      case Path::mapped: return mapped();
      case Path::direct: return direct();
      case Path::cufile:
      case Path::hipfile: return vendor();
    }
  }

 private:
  // One function per path.

  void automatic() {
    const bool may_use_registered =
        transfer_.reads() && !must_bypass() && !ruled_out_.registered_mapping;
    if (may_use_registered && on_host() && facts_.has_registered_mapping() && facts_.is_guarded())
      return copy_by_cpu(whole_, AccessMethod::registered_mapping);
    if (may_use_registered && !on_host() &&
        segments_.mean_range(whole_) >= std::min(whole_.size, smallest_device_copy) &&
        facts_.has_pinned_mapping()) {
      return copy_by_device(AccessMethod::registered_mapping);
    }
    if (!on_host()) return staged();
    if (goes_past_cache()) return direct();
    const AccessMethod access = cached_access(whole_);
    const std::uint64_t place = segments_.mean_place(whole_);
    const bool needs_many_calls = access == AccessMethod::calls &&
                                  place < smallest_place_worth_a_call &&
                                  place <= segments_.mean_range(whole_) / 2;
    if (needs_many_calls && may_stage()) return stage_cached(whole_);
    copy_by_cpu(whole_, access);
  }

  void automatic_on_controller() {
    const bool is_worth_it =
        on_host() || facts_.has_registered_buffer() ||
        (whole_.size >= smallest_worth_exporting && !facts_.export_may_migrate());
    if (is_worth_it && !ruled_out_.queues && !ruled_out_.queues_in_place &&
        !unavailable_reason([&] { require_direct(transfer_, facts_); })) {
      return direct();
    }
    may_stage() ? staged() : copy_by_cpu(whole_, AccessMethod::calls);
  }

  void staged() {
    if (!goes_past_cache()) return stage_cached(whole_);
    const Alignment alignment = facts_.queue_alignment();
    split_at_blocks(
        alignment, [&](Extent blocks) { through_queues(Executor::staged, blocks, alignment); },
        [&](Extent edge) { stage_cached(edge); });
  }

  void mapped() {
    const bool is_held =
        !ruled_out_.registered_mapping &&
        (on_host() ? facts_.has_registered_mapping() : facts_.has_pinned_mapping());
    const AccessMethod access =
        is_held ? AccessMethod::registered_mapping : AccessMethod::own_mapping;
    on_host() ? copy_by_cpu(whole_, access) : copy_by_device(access);
  }

  void direct() {
    const Alignment alignment = facts_.queue_alignment();
    // Fast path for a single aligned run. Splitting a small run would cost as much as moving it.
    if (const Command run = segments_.first_run(transfer_.direction, whole_);
        run.size == whole_.size && alignment.is_aligned(run)) {
      return through_queues(Executor::queued, whole_, alignment);
    }
    const auto bounce_edge = [&](Extent edge) {
      on_host() ? copy_by_cpu(edge, AccessMethod::calls) : stage_cached(edge);
      mark_bounced();
    };
    const auto move_blocks = [&](Extent blocks) {
      if (fits_in_place(blocks, alignment))
        return through_queues(Executor::queued, blocks, alignment);
      if (!may_stage()) return bounce_edge(blocks);
      through_queues(Executor::staged, blocks, alignment);
      mark_bounced();
    };
    split_at_blocks(alignment, move_blocks, bounce_edge);
  }

  // With O_DIRECT, cuFile writes a partial page by rewriting the whole page, which undoes
  // concurrent writes to the rest of that page. So the partial pages of such a write are staged.
  void vendor() {
    const bool uncached = goes_past_cache();
    const bool spares_edges = !transfer_.reads() && (uncached || facts_.vendor_may_bypass_cache());
    const Alignment alignment{1, spares_edges ? page_size() : 1};
    const auto bounce = [&](Extent part) {
      stage_cached(part);
      mark_bounced();
    };
    const auto move_blocks = [&](Extent blocks) {
      if (spares_edges && !are_all_runs_aligned(blocks, alignment)) return bounce(blocks);
      add(Executor::vendor, uncached ? AccessMethod::queue : AccessMethod::calls, blocks,
          alignment.block);
    };
    split_at_blocks(alignment, move_blocks, bounce);
  }

  // Predicates that the paths use.

  [[nodiscard]] bool on_host() const { return is_host_memory(transfer_.space); }
  [[nodiscard]] bool may_stage() const { return transfer_.purpose == Purpose::ordinary; }
  [[nodiscard]] bool must_bypass() const { return options_.page_cache == PageCache::bypass; }
  [[nodiscard]] std::size_t range_count() const {
    return segments_.is_one_range(whole_) ? 1 : segments_.ranges.count();
  }

  [[nodiscard]] bool goes_past_cache() const {
    if (must_bypass()) return true;
    if (ruled_out_.queues || (drive_.is_file && !is_worth_bypassing())) return false;
    if (unavailable_reason([&] { require_uncached(transfer_, facts_); })) return false;
    // Small ranges that are not whole blocks would consist only of unaligned edges.
    return segments_.mean_range(whole_) >= std::min(whole_.size, smallest_worth_bypassing) ||
           are_whole_blocks(facts_.queue_alignment());
  }

  [[nodiscard]] bool is_worth_bypassing() const {
    if (options_.page_cache == PageCache::use) return false;
    const bool is_large =
        std::max(whole_.size, transfer_.request_bytes) >= smallest_worth_bypassing;
    if (!transfer_.reads()) return is_large && facts_.is_bound_for_drive();
    if (!is_large && range_count() < fewest_ranges_worth_a_queue) return false;
    return !gathers_from_registered(whole_) && facts_.cache_residency() == CacheResidency::cold;
  }

  [[nodiscard]] bool gathers_from_registered(Extent part) const {
    return !segments_.is_one_range(part) && !ruled_out_.registered_mapping &&
           facts_.has_registered_mapping() && facts_.is_guarded();
  }

  /// If the transfer is one batch of an array, the ranges of the other batches count too.
  [[nodiscard]] bool are_many_lookups(Extent part) const {
    if (segments_.is_one_range(part) || transfer_.purpose == Purpose::awaited_by_stream)
      return false;
    const std::uint64_t each = segments_.mean_range(part);
    return each <= largest_lookup &&
           (segments_.ranges.count() >= fewest_lookups_worth_mapping ||
            transfer_.request_bytes >= fewest_lookups_worth_mapping * largest_lookup);
  }

  /// Returns the fastest way for the CPU to copy `part` out of the page cache.
  [[nodiscard]] AccessMethod cached_access(Extent part) const {
    if (!transfer_.reads() || !drive_.is_file) return AccessMethod::calls;
    if (gathers_from_registered(part)) return AccessMethod::registered_mapping;
    if (!drive_.may_be_mapped || ruled_out_.other_mappings) return AccessMethod::calls;
    const bool are_lookups = are_many_lookups(part);
    const bool is_sweep =
        transfer_.feeds_device() && part.size >= smallest_worth_mapping &&
        (options_.threads != 0 ? options_.threads : facts_.cpus()) < threads_to_saturate_pcie &&
        (segments_.is_one_range(part) || segments_.ranges.rows.empty()) &&
        (segments_.mean_range(part) >= smallest_worth_mapping ||
         part.size >= segments_.covered(part).size / sparsest_worth_mapping);
    if (!(are_lookups || is_sweep) || facts_.cache_residency() != CacheResidency::warm ||
        !facts_.is_guarded())
      return AccessMethod::calls;
    if (is_sweep) return AccessMethod::own_mapping;
    return facts_.has_lookup_mapping() ? AccessMethod::lookup_mapping : AccessMethod::calls;
  }

  [[nodiscard]] bool are_whole_blocks(Alignment alignment) const {
    // The ranges are packed back to back in memory, so their sizes must keep the memory aligned
    // too.
    std::uint64_t offsets = 0;
    std::uint64_t sizes = 0;
    segments_.for_each_range(whole_, [&](std::uint64_t, Extent range) {
      offsets |= range.offset;
      sizes |= range.size;
    });
    return (offsets | sizes) % alignment.block == 0 && sizes % alignment.memory == 0;
  }

  [[nodiscard]] bool are_all_runs_aligned(Extent part, Alignment alignment) const {
    while (part.size > 0) {
      const Command run = segments_.first_run(transfer_.direction, part);
      if (!alignment.is_aligned(run)) return false;
      part = part.after(run.size);
    }
    return true;
  }

  [[nodiscard]] bool fits_in_place(Extent blocks, Alignment alignment) const {
    const bool maps_each_place =
        drive_.needs_mapping && !segments_.is_one_place(blocks) && !facts_.has_registered_buffer();
    if (maps_each_place && segments_.mean_place(blocks) < smallest_worth_exporting) return false;
    return are_all_runs_aligned(blocks, alignment);
  }

  /// The unaligned edges are moved last, so that a failed write does not extend the file beyond the
  /// bytes that it has written.
  template <class MoveBlocks, class MoveEdge>
  void split_at_blocks(Alignment alignment, const MoveBlocks& move_blocks,
                       const MoveEdge& move_edge) {
    const Extent range = segments_.ranges.first(whole_);
    if (range.size < whole_.size)
      return are_whole_blocks(alignment) ? move_blocks(whole_)
                                         : add(Executor::each_range, AccessMethod::calls, whole_);
    if (((range.offset | range.size) & (alignment.block - 1)) == 0) return move_blocks(whole_);
    const std::uint64_t head =
        std::min(range.size, round_up(range.offset, alignment.block) - range.offset);
    const std::uint64_t body = round_down(range.size - head, alignment.block);
    if (body > 0) move_blocks({whole_.offset + head, body});
    for (const Extent edge : {Extent{whole_.offset, head}, whole_.after(head + body)}) {
      if (edge.size > 0) move_edge(edge);
    }
  }

  // Construction of steps.

  /// Whether the caller's options demand this method, so that no other plan may replace it.
  [[nodiscard]] bool is_required(Executor executor, AccessMethod access) const {
    switch (access) {
      case AccessMethod::calls: return true;
      case AccessMethod::own_mapping: return options_.path == Path::mapped;
      // On an NVMe controller, staging bypasses the page cache too, so `bypass` does not demand the
      // executor `queued` there.
      case AccessMethod::queue:
        return options_.path == Path::direct ||
               (must_bypass() && (drive_.is_file || executor != Executor::queued));
      default: return false;
    }
  }

  void add(Executor executor, AccessMethod access, Extent part, std::size_t unit = 1) {
    Step& step = plan_.add({executor, access, part});
    step.is_optional = !is_required(executor, access);
    tune(step, transfer_, facts_, unit);
  }

  void mark_bounced() { plan_.last().is_bounced = true; }

  void copy_by_cpu(Extent part, AccessMethod access) { add(Executor::cpu_copy, access, part); }
  void copy_by_device(AccessMethod access) {
    add(Executor::device_copy, access, whole_, page_size());
  }
  void stage_cached(Extent part) { add(Executor::staged, cached_access(part), part); }
  void through_queues(Executor executor, Extent blocks, Alignment alignment) {
    // Staging slots are adjacent, so the piece size also determines their memory alignment.
    add(executor, AccessMethod::queue, blocks, std::max(alignment.block, alignment.memory));
  }

  const Transfer& transfer_;
  const Segments& segments_;
  const Options& options_;
  const Extent whole_;
  Facts& facts_;
  const DriveTraits& drive_;
  const RuledOut& ruled_out_;
  Plan& plan_;
};

}  // namespace

void fail_as_no_file(std::string_view what) {
  fail(ErrorKind::unavailable,
       "{} needs a file or a block device; on a controller use direct or staged", what);
}

void require_path(const Transfer& transfer, Facts& facts) {
  if (is_always_possible(transfer.options)) return;
  const Path path = transfer.options.path;
  if (path == Path::direct) return require_direct(transfer, facts);
  if (path == Path::automatic || path == Path::staged) return require_uncached(transfer, facts);
  if (!facts.drive.is_file) fail_as_no_file(to_string(path));
  if (path == Path::mapped && !transfer.reads()) fail(ErrorKind::unavailable, "mapped only reads");
  if (!is_vendors(path)) return;
  if (path == Path::cufile && backend_of(transfer.space) != Backend::cuda)
    fail(ErrorKind::unavailable, "cuFile serves CUDA spaces only");
  if (path == Path::hipfile && transfer.space != Space::hip)
    fail(ErrorKind::unavailable, "hipFile serves HIP's device memory only");
  if (would_leave_a_mapping_stale(transfer, facts)) {
    fail(ErrorKind::unavailable, "a write by {} could leave the Registration of {} stale",
         to_string(path), facts.name);
  }
  facts.require_vendor(transfer.options.page_cache == PageCache::bypass);
}

Plan make_plan(const Transfer& transfer, Extent part, Facts& facts, const RuledOut& ruled_out) {
  Plan plan;
  Planner(transfer, part, facts, ruled_out, plan).plan();
  return plan;
}

void rule_out(const Step& step, const DriveTraits& drive, RuledOut& ruled_out) {
  // A controller may reject some memory, such as a writable file mapping, and still accept staging
  // memory.
  const bool is_the_memory = step.executor == Executor::queued && !drive.is_file;
  (step.access == AccessMethod::registered_mapping ? ruled_out.registered_mapping
   : step.is_from_mapping()                        ? ruled_out.other_mappings
   : is_the_memory                                 ? ruled_out.queues_in_place
                                                   : ruled_out.queues) = true;
}

}  // namespace sluice::detail
