// The `segments` suite: reads as many bytes as one large read, but in the forms that real programs
// use, such as many requests, a list of segments or a cube's interior.

#include <algorithm>
#include <chrono>
#include <numeric>
#include <random>

#include <sluice/core.hpp>

#include "base/fail.hpp"
#include "checkpoint/cube.hpp"
#include "memory/copy_stream.hpp"
#include "suites/case_trial.hpp"
#include "suites/suites.hpp"

namespace sluice::bench {
namespace {

using detail::kib;
using detail::mib;

/// A pass reads the row's size once, in the form of the derived class. Memory that the read must
/// not change is checked too.
class FormTrial : public CaseTrial {
 public:
  [[nodiscard]] std::uint64_t most_requests_per_pass() const final { return 1; }
  [[nodiscard]] std::uint64_t bytes_per_request(std::uint64_t /*size*/) const final {
    return bytes_;
  }

  void prepare(std::uint64_t /*requests*/) override {
    window_ = {case_.target->walk(bytes_, buffer_alignment), bytes_};
    if (case_.is_managed()) migrate(all_memory(), true);
    inspector_.fill(all_memory(),
                    [](Extent piece, std::byte* out) { std::fill_n(out, piece.size, poison); });
    cache_.begin_pass(window_);
  }

  void check(const Pass& pass) final {
    cache_.end_pass();
    const Content stored = stored_content(storage_, window_.offset);
    const auto expected = [&](Extent piece, std::byte* out) {
      std::fill_n(out, piece.size, poison);
      for (std::uint64_t slot = piece.offset / slot_; slot * slot_ < piece.end(); ++slot) {
        const auto [lead, part] = content_of(slot);
        const std::uint64_t place = slot * slot_ + lead;
        const std::uint64_t start = std::max(place, piece.offset);
        const std::uint64_t end = std::min(place + part.size, piece.end());
        if (start < end)
          stored({part.offset + start - place, end - start}, out + start - piece.offset);
      }
    };
    inspector_.expect(all_memory(), expected, [&](std::uint64_t place) {
      const auto [lead, part] = content_of(place / slot_);
      return window_.offset + part.offset + std::max(place % slot_, lead) - lead;
    });
    cache_.require_for_reads(pass);
  }

 protected:
  /// The memory consists of `slots` slots of `slot` bytes. Each slot receives at most one range of
  /// the bytes that are read.
  FormTrial(const Case& point, std::uint64_t bytes, std::uint64_t slots, std::uint64_t slot)
      : CaseTrial(with_size(point, slots * slot), Mode::read, 1), bytes_(bytes), slot_(slot) {}

  struct Filling {
    /// The offset of the data from the start of the slot.
    std::uint64_t lead;
    Extent part;
  };
  [[nodiscard]] virtual Filling content_of(std::uint64_t slot) const = 0;

  /// Starts the threads, and pins the staging memory, that the row will use.
  void warm_up() {
    prepare(1);
    run(1);
    cache_.end_pass();
    (void)take_figures();
  }
  [[nodiscard]] Span all_memory() const { return place_of(0); }

  const std::uint64_t bytes_;
  const std::uint64_t slot_;
  Extent window_;

 private:
  static constexpr std::byte poison{0xa5};

  static Case with_size(Case point, std::uint64_t size) {
    point.size = size;
    return point;
  }
};

/// Segments of equal size, which are consecutive in the target and in random order in memory.
class ScatteredSegments : public FormTrial {
 protected:
  ScatteredSegments(const Case& point, std::uint64_t segment, std::uint64_t seed)
      : FormTrial(point, detail::round_down(point.size, segment), point.size / segment,
                  segment + std::min<std::uint64_t>(segment, buffer_alignment)),
        segment_(segment),
        segment_in_(point.size / segment) {
    std::iota(segment_in_.begin(), segment_in_.end(), 0);
    std::ranges::shuffle(segment_in_, std::mt19937_64(seed));
  }

  void prepare(std::uint64_t requests) final {
    FormTrial::prepare(requests);
    segments_.assign(segment_in_.size(), {all_memory()});
    for (std::uint64_t slot = 0; slot < segment_in_.size(); ++slot) {
      segments_[segment_in_[slot]] = {memory_->span(slot * slot_, segment_),
                                      window_.offset + content_of(slot).part.offset};
    }
  }

  std::vector<Segment> segments_;

 private:
  [[nodiscard]] Filling content_of(std::uint64_t slot) const final {
    return {0, {segment_in_[slot] * segment_, segment_}};
  }

  std::uint64_t segment_;
  std::vector<std::uint64_t> segment_in_;
};

class RequestsTrial final : public ScatteredSegments {
 public:
  RequestsTrial(const Case& point, std::uint64_t segment, std::uint64_t seed)
      : ScatteredSegments(point, segment, seed) {
    warm_up();
  }

  Receipt run(std::uint64_t /*requests*/) override {
    std::vector<Request> requests;
    requests.reserve(segments_.size());
    for (const auto& [memory, offset] : segments_)
      requests.push_back(read_async(Stream{}, memory, storage_, offset, case_.options));
    return wait_all(requests);
  }
};

class ListTrial final : public ScatteredSegments {
 public:
  ListTrial(const Case& point, std::uint64_t segment, std::uint64_t seed)
      : ScatteredSegments(point, segment, seed) {
    warm_up();
  }

  Receipt run(std::uint64_t /*requests*/) override {
    return read_segments(Stream{}, segments_, storage_, case_.options);
  }
};

class InteriorTrial final : public FormTrial {
 public:
  InteriorTrial(const Case& point, Cube cube)
      : FormTrial(point, cube.inner_bytes(), cube.side * cube.side, cube.row_pitch()), cube_(cube) {
    warm_up();
  }

  Receipt run(std::uint64_t /*requests*/) override {
    const ArraySpan interior = cube_.interior_of(all_memory());
    const Stream none;
    return detail::move_now(
        &none, Direction::read,
        {{interior.data(), interior.bytes(), interior.space()}, interior.layout()}, storage_,
        window_.offset, case_.options);
  }

 private:
  [[nodiscard]] Filling content_of(std::uint64_t slot) const override {
    if (!cube_.is_inner_row(slot)) return {};
    const std::uint64_t plane = slot / cube_.side - Cube::ghosts;
    const std::uint64_t row = slot % cube_.side - Cube::ghosts;
    return {Cube::ghosts * sizeof(double),
            {(plane * cube_.inner() + row) * cube_.inner_row(), cube_.inner_row()}};
  }

  Cube cube_;
};

class EnqueueTrial final : public FormTrial {
 public:
  explicit EnqueueTrial(const Case& point)
      : FormTrial(point, point.size, 1, point.size),
        stream_(detail::Device::current(backend_of(point.space))) {
    warm_up();
  }

  Receipt run(std::uint64_t /*requests*/) override {
    const auto start = std::chrono::steady_clock::now();
    Request request = enqueue_read({backend_of(case_.space), stream_.enqueueing()}, all_memory(),
                                   storage_, window_.offset, case_.options);
    longest_call_ = std::max(longest_call_, std::chrono::steady_clock::now() - start);
    stream_.finish();
    return request.wait();
  }

  Figures take_figures() override {
    Figures figures = FormTrial::take_figures();
    figures["call_us"] =
        std::chrono::duration<double, std::micro>(std::exchange(longest_call_, {})).count();
    return figures;
  }

 private:
  [[nodiscard]] Filling content_of(std::uint64_t /*slot*/) const override {
    return {0, {0, bytes_}};
  }

  detail::CopyStream stream_;
  std::chrono::steady_clock::duration longest_call_{};
};

template <class Form>
void add_segment_rows(Plan& plan, const Case& point, std::string_view form,
                      std::array<std::uint64_t, 2> usual) {
  for (const std::uint64_t segment : chosen_or(plan.sweep().segments, usual)) {
    const RowName name = point.name("segments").with("form", form).with("segment", segment);
    if (segment > point.size) {
      plan.leave_out(name, "a segment is larger than the request");
    } else if (point.size / segment > max_batch) {
      plan.leave_out(name, fmt::format("there would be more than {} segments", max_batch));
    } else {
      plan.add({name, point.group(Direction::read), [point, segment, seed = plan.sweep().seed] {
                  return std::make_unique<Form>(point, segment, seed);
                }});
    }
  }
}

}  // namespace

void plan_segments(Plan& plan) {
  plan.for_each_case("segments", {.caches = {Cache::warm}}, [&](const Case& point) {
    // By default only `auto` runs. The other paths pay a setup cost per segment, and take minutes.
    if (plan.sweep().paths.empty() && point.options.path != Path::automatic) return;
    add_segment_rows<RequestsTrial>(plan, point, "requests", {8 * mib, 256 * kib});
    add_segment_rows<ListTrial>(plan, point, "list", {256 * kib, 16 * kib});
    const RowName name = point.name("segments");
    const auto group = point.group(Direction::read);
    if (const Cube cube = Cube::within(point.size); cube.has_interior()) {
      plan.add({name.with("form", "interior").with("side", cube.side), group,
                [point, cube] { return std::make_unique<InteriorTrial>(point, cube); }});
    } else {
      plan.leave_out(name.with("form", "interior"), "a cube of this size has no interior");
    }
    plan.add({name.with("form", "enqueue"), group,
              [point] { return std::make_unique<EnqueueTrial>(point); }});
  });
}

}  // namespace sluice::bench
