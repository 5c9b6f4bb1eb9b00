// The `cache` suite: a kernel gathers rows of a table that is stored at the start of the target. A
// request is one table row.

#include <algorithm>
#include <bit>

#include <sluice/kernel/kernel_service.hpp>

#include "base/fail.hpp"
#include "base/workers.hpp"
#include "kernels/row_gather.hpp"
#include "kernels/scattered_reads.hpp"
#include "memory/copy_stream.hpp"
#include "suites/kernel_cases.hpp"
#include "suites/suites.hpp"

namespace sluice::bench {
namespace {

constexpr std::array usual_distributions{Distribution{}, Distribution{Distribution::Kind::zipf, 1}};

std::uint64_t table_bytes_of(const Case& point) {
  const std::uint64_t most = point.space == Space::host ? 4 * large_size() : 16 * detail::gib;
  return detail::round_down(std::min(point.target->size(), most), point.size);
}

/// The digest of each table row, computed from plain reads. A kernel checks gathers against the
/// digests, because the host would be too slow.
class RowDigests {
 public:
  const std::vector<std::uint64_t>& of(const Case& point, const Storage& storage) {
    if (!digests_.empty()) return digests_;
    std::vector<std::uint64_t> digests(table_bytes_of(point) / point.size);
    const Content stored = stored_content(storage, 0);
    detail::Pieces pieces(table_bytes_of(point), detail::round_up(detail::mib, point.size));
    detail::for_each_piece(pieces, {detail::default_threads(detail::any_node), detail::any_node},
                           [&](Extent piece) {
                             std::vector<std::uint64_t> words(piece.size / 8);
                             stored(piece, reinterpret_cast<std::byte*>(words.data()));
                             for (std::uint64_t at = 0; at < piece.size; at += point.size)
                               digests[(piece.offset + at) / point.size] =
                                   digest_of_row(&words[at / 8], point.size / 8);
                           });
    return digests_ = std::move(digests);
  }

 private:
  std::vector<std::uint64_t> digests_;
};

class GatherTrial final : public Trial {
 public:
  GatherTrial(const AccessCase& access_case, Distribution distribution, RowDigests& digests)
      : point_(access_case.point),
        distribution_(distribution),
        table_bytes_(table_bytes_of(point_)),
        is_in_memory_(access_case.access == KernelAccess::resident ||
                      access_case.capacity >= detail::round_up(table_bytes_, max_line_bytes)),
        source_(access_case, table_bytes_, !is_in_memory_),
        gather_{backend_of(point_.space), table_bytes_ / point_.size, point_.size,
                requests_of_a_pass()},
        places_(point_.workspace->buffer(point_.space, gather_.requests * point_.size)),
        words_(point_.space, (2 * gather_.requests + gather_.table_rows) * sizeof(std::uint64_t)) {
    gather_.offsets = reinterpret_cast<std::uint64_t*>(words_.data());
    gather_.places = places_->data();
    copy_and_wait(detail::Device::current(gather_.backend), digests_on_device(),
                  digests.of(point_, source_.storage()).data(),
                  gather_.table_rows * sizeof(std::uint64_t));
    stored_content(source_.storage(), 0)({0, 1}, &first_byte_);
    if (access_case.access == KernelAccess::direct) start_reader();
    if (access_case.access == KernelAccess::cached) {
      cached_.emplace(
          gather_, source_.storage(),
          access_case.cache_options(std::max(std::bit_ceil(point_.size), min_line_bytes)));
    }
    warm_up();
  }

  [[nodiscard]] std::uint64_t most_requests_per_pass() const override { return gather_.requests; }
  [[nodiscard]] std::uint64_t request_granule() const override { return gather_.requests; }

  void prepare(std::uint64_t /*requests*/) override {
    draw_next_offsets();
    point_.workspace->inspector(point_.space).poison(places(), first_byte_);
    source_.begin_pass();
  }

  Receipt run(std::uint64_t requests) override {
    if (cached_) return cached_->gather(gather_);
    if (reader_) {
      run_kernel(reads_, reader_->rings());
      return reader_->collect();
    }
    gather_from_memory(gather_, source_.in_memory());
    return source_.receipt_for(requests * point_.size);
  }

  void check(const Pass& pass) override {
    if (const auto offset = find_wrong_row(gather_, digests_on_device()))
      detail::fail(ErrorKind::wrong_bytes, "the row at offset {} came with wrong bytes", *offset);
    source_.end_pass(pass, cached_ ? std::optional(cached_->statistics()) : std::nullopt);
  }

  Figures take_figures() override {
    Figures figures = source_.take_figures();
    figures["table_bytes"] = static_cast<double>(table_bytes_);
    if (cached_) note_footprint(cached_->footprint(), figures);
    return figures;
  }

 private:
  /// Enough requests to make the cost of the launch and of `finish()` negligible.
  [[nodiscard]] std::uint64_t requests_of_a_pass() const {
    const std::uint64_t bytes =
        point_.space == Space::host ? pass_bytes : (is_in_memory_ ? 8 : 1) * detail::gib;
    return std::clamp<std::uint64_t>(std::min(bytes, table_bytes_) / point_.size, 1, 1U << 24);
  }

  [[nodiscard]] Span places() const { return places_->span(0, gather_.requests * point_.size); }
  [[nodiscard]] std::uint64_t* digests_on_device() const {
    return gather_.offsets + 2 * gather_.requests;
  }

  void draw_next_offsets() { draw_offsets(gather_, distribution_, seed_ += gather_.requests); }

  /// Sets up direct reads with the defaults of the `kernel` suite.
  void start_reader() {
    reads_ = {.backend = gather_.backend,
              .teams = usual_teams(gather_.backend),
              .depth = usual_depth(gather_.backend, point_.size),
              .size = point_.size,
              .requests = gather_.requests,
              .offsets = gather_.offsets,
              .memory = gather_.places,
              .nanoseconds = gather_.offsets + gather_.requests};
    reader_.emplace(Stream{gather_.backend}, source_.storage(), places(), true,
                    KernelOptions{.rings = reads_.teams, .threads = point_.options.threads});
  }

  /// Runs gathers until the cache holds the whole table, or has been filled three times over.
  void warm_up() {
    const CacheFootprint footprint = cached_ ? cached_->footprint() : CacheFootprint{};
    const bool holds_all = footprint.cache_bytes >= table_bytes_;
    if (holds_all) cached_->prefetch_all();
    std::uint64_t bytes_read = 0;
    std::uint64_t requests = 0;
    do {
      draw_next_offsets();
      bytes_read += run(gather_.requests).bytes();
      requests += gather_.requests;
    } while (!holds_all && bytes_read < 3 * footprint.cache_bytes &&
             requests < 8 * gather_.table_rows);
  }

  Case point_;
  Distribution distribution_;
  std::uint64_t table_bytes_;
  /// Whether the whole table is in the kernel's memory, either resident or cached.
  bool is_in_memory_;
  AccessSource source_;
  RowGather gather_;
  std::shared_ptr<Buffer> places_;
  /// The offsets, the reader's times, and the digests.
  Buffer words_;
  /// The seed advances by one per request, so that `sequential` continues where the last pass
  /// ended.
  std::uint64_t seed_ = point_.workspace->fresh_seed();
  std::byte first_byte_{};
  ScatteredReads reads_;
  std::optional<detail::KernelService> reader_;
  std::optional<CachedRows> cached_;
};

}  // namespace

void plan_cache(Plan& plan) {
  for_each_kernel_case(plan, "cache", [&](Case point) {
    for (const std::uint64_t size :
         chosen_or(plan.sweep().sizes, std::array<std::uint64_t, 2>{512, 4 * detail::kib})) {
      point.size = size;
      if (!plan.fits_target("cache", point)) continue;
      if (size % 16 != 0 || size > max_line_bytes) {
        plan.leave_out(point.name("cache"), "a row is a multiple of 16 bytes, and at most 1 MiB");
        continue;
      }
      // The capacity that holds the whole table, whatever the line size.
      const std::uint64_t whole = detail::round_up(table_bytes_of(point), max_line_bytes);
      const auto digests = std::make_shared<RowDigests>();
      for (const AccessCase& access_case :
           access_cases_of(plan, "cache", point, {whole, whole / 8, whole / 128})) {
        for (const Distribution distribution :
             chosen_or(plan.sweep().distributions, usual_distributions)) {
          plan.add({access_case.name("cache").with("distribution", distribution.text()),
                    point.group(Direction::read), [access_case, distribution, digests] {
                      access_case.point.workspace->start_kokkos();
                      return std::make_unique<GatherTrial>(access_case, distribution, *digests);
                    }});
        }
      }
    }
  });
}

}  // namespace sluice::bench
