// The `checkpoint` suite: saves and restores a solver's state. The baselines are plain copies, a
// raw write and libhdf5.

#include <chrono>
#include <future>

#include <sluice/saving.hpp>

#include "base/fail.hpp"
#include "checkpoint/flow_field.hpp"
#include "checkpoint/plain_hdf5.hpp"
#include "checkpoint/scratch_folder.hpp"
#include "checkpoint/solver_state.hpp"
#include "execute/execution.hpp"
#include "kernels/busy_loop.hpp"
#include "memory/copy_stream.hpp"
#include "suites/cache_control.hpp"
#include "suites/suites.hpp"
#include "writers/step_files.hpp"

namespace sluice::bench {
namespace {

/// The values of the state. `noise` is stored uncompressed. The others are a `FlowField`, and are
/// compressed.
enum class Values { noise, flow, flow_with_10_bits };

using Form = SolverState::Form;

/// A pass moves the state once.
class StateTrial : public Trial {
 public:
  [[nodiscard]] std::uint64_t most_requests_per_pass() const final { return 1; }
  [[nodiscard]] std::uint64_t bytes_per_request(std::uint64_t /*size*/) const final {
    return state_.stored_bytes();
  }

  void prepare(std::uint64_t /*requests*/) override {
    folder_.clear();
    const std::uint64_t seed = seed_ = case_.workspace->fresh_seed();
    content_ = values_ == Values::noise
                   ? random_content(seed)
                   : FlowField(cube_.side, seed).content(values_ == Values::flow_with_10_bits);
    fill_with(content_);
  }

 protected:
  StateTrial(const Case& point, Form form, Values values = Values::noise)
      : case_(point),
        values_(values),
        state_(form, point.size),
        cube_(state_.cube()),
        folder_(point.target->given_name()),
        file_(folder_.path() / detail::step_file_name("step-", 1)),
        inspector_(point.workspace->inspector(point.space)),
        buffer_(point.workspace->buffer(point.space, state_.bytes())),
        memory_(buffer_->span(0, state_.bytes())) {}

  void fill_with(const Content& content) {
    if (case_.is_managed()) migrate(memory_, true);
    inspector_.fill(memory_, content);
  }

  void poison_interior() { fill_with(state_.poisoned(content_)); }

  void expect_in_file() {
    poison_interior();
    SpanCheckpoint reader(folder_.path(), {.restore_unverified = true});
    state_.add_to(reader, memory_);
    (void)reader.restore({}, 1);
    inspector_.expect(memory_, content_, 0);
    note_ratio();
  }

  /// Checks a `FlowField` that is stored as float32 with 10 bits of mantissa, in memory order.
  void expect_rounded_in(const StoredArray& stored) {
    const Content rounded = content_of_values<double>(
        [side = cube_.side, field = FlowField(cube_.side, seed_)](std::uint64_t number) {
          return with_10_bits(static_cast<float>(
              field.at(number / side / side, number / side % side, number % side)));
        });
    fill_with(state_.poisoned(rounded));
    read(Stream{}, cube_.interior_of(memory_), stored.converted());
    inspector_.expect(memory_, rounded, 0);
    note_ratio();
  }

  void note_ratio() {
    if (values_ == Values::noise) return;
    figures_["compression_ratio"] = static_cast<double>(cube_.inner_bytes()) /
                                    static_cast<double>(std::filesystem::file_size(file_));
  }

  [[nodiscard]] SpanCheckpoint checkpoint_with(Snapshot snapshot) const {
    SpanCheckpoint checkpoint(folder_.path(),
                              {1, snapshot, case_.options, false, values_ != Values::noise});
    state_.add_to(checkpoint, memory_);
    return checkpoint;
  }
  [[nodiscard]] Stream stream() { return {backend_of(case_.space), stream_.enqueueing()}; }
  void copy(void* to, const void* from, std::size_t size) {
    stream_.copy(to, from, size);
    stream_.finish();
  }

  Case case_;
  Values values_;
  Figures figures_;
  SolverState state_;
  Cube cube_;
  ScratchFolder folder_;
  std::string file_;
  Inspector& inspector_;
  std::shared_ptr<Buffer> buffer_;
  Span memory_;
  std::uint64_t seed_ = 0;
  Content content_;
  detail::CopyStream stream_{detail::Device::current(backend_of(case_.space))};
};

/// Times a save until the stream may continue (the stall) or, with `awaits_file`, until the file is
/// durable.
class SaveTrial : public StateTrial {
 public:
  SaveTrial(const Case& point, Form form, Snapshot snapshot, bool awaits_file,
            Values values = Values::noise)
      : StateTrial(point, form, values),
        awaits_file_(awaits_file),
        checkpoint_(checkpoint_with(snapshot)) {
    // The first save allocates the snapshot, so it is not timed. With compression, the snapshot's
    // size depends on the values.
    if (values != Values::noise) StateTrial::prepare(1);
    checkpoint_.save(stream(), 1);
    (void)checkpoint_.wait();
  }

  Receipt run(std::uint64_t /*requests*/) override {
    checkpoint_.save(stream(), 1);
    stream_.finish();
    return awaits_file_ ? checkpoint_.wait() : Receipt();
  }

  void check(const Pass& /*pass*/) override {
    // Overwrite the state while the file may still be being written, to test the snapshot.
    poison_interior();
    (void)checkpoint_.wait();
    expect_in_file();
  }
  Figures take_figures() override { return figures_; }

 protected:
  bool awaits_file_;
  SpanCheckpoint checkpoint_;
};

/// A compute-bound loop, timed during a background write and then alone.
class ConcurrentLoop {
 public:
  explicit ConcurrentLoop(const Case& point) {
    point.workspace->start_kokkos();
    loop_ = make_busy_loop(point.space);
    loop_->step();
  }

  Receipt run_until(const std::function<Receipt()>& wait) {
    auto durable = std::async(std::launch::async, wait);
    const auto start = Clock::now();
    steps_ = 0;
    do {
      loop_->step();
      ++steps_;
    } while (durable.wait_for(Clock::duration::zero()) != std::future_status::ready);
    during_save_ += Clock::now() - start;
    return durable.get();
  }

  void run_alone() {
    const auto start = Clock::now();
    for (; steps_ > 0; --steps_) loop_->step();
    alone_ += Clock::now() - start;
    loop_->check();
  }

  void add_figure(Figures& figures) {
    figures["loop_slowdown_percent"] =
        100 * (std::exchange(during_save_, {}) / std::exchange(alone_, {}) - 1);
  }

 private:
  using Clock = std::chrono::steady_clock;

  std::unique_ptr<BusyLoop> loop_;
  std::uint64_t steps_ = 0;
  std::chrono::duration<double> during_save_{};
  std::chrono::duration<double> alone_{};
};

/// Times a save until the file is durable, with a compute loop running from the end of the stall.
/// After the timed part, the loop runs the same number of steps alone.
class LoopTrial final : public SaveTrial {
 public:
  explicit LoopTrial(const Case& point)
      : SaveTrial(point, Form::right, Snapshot::pinned, false), loop_(point) {}

  Receipt run(std::uint64_t requests) override {
    (void)SaveTrial::run(requests);
    return loop_.run_until([this] { return checkpoint_.wait(); });
  }
  void check(const Pass& pass) override {
    loop_.run_alone();
    SaveTrial::check(pass);
  }
  Figures take_figures() override {
    loop_.add_figure(figures_);
    return figures_;
  }

 private:
  ConcurrentLoop loop_;
};

/// Times one step of a series until the stream may continue or, with `awaits_file`, until the step
/// is durable while a compute loop runs.
class SeriesTrial final : public StateTrial {
 public:
  SeriesTrial(const Case& point, bool awaits_file)
      : StateTrial(point, Form::left, Values::flow),
        series_(folder_.path() / "step", {.transfer = point.options}) {
    series_.add("u", cube_.interior_of(memory_, true))
        .as(ValueType::float32)
        .keep_bits(10)
        .compressed();
    // The first write allocates the snapshot.
    StateTrial::prepare(1);
    series_.write(stream(), 1, 0);
    (void)series_.wait();
    if (awaits_file) loop_.emplace(point);
  }

  Receipt run(std::uint64_t /*requests*/) override {
    series_.write(stream(), 1, 0);
    stream_.finish();
    return loop_ ? loop_->run_until([this] { return series_.wait(); }) : Receipt();
  }
  void check(const Pass& /*pass*/) override {
    if (loop_) loop_->run_alone();
    // Overwrite the state while the file may still be being written, to test the snapshot.
    poison_interior();
    (void)series_.wait();
    expect_rounded_in(ArrayFile(file_)["u"].index(0, 0));
  }
  Figures take_figures() override {
    if (loop_) loop_->add_figure(figures_);
    return figures_;
  }

 private:
  SpanSeries series_;
  std::optional<ConcurrentLoop> loop_;
};

/// A baseline for the stall: one contiguous copy of as many bytes as the interior has, to the
/// snapshot's memory space.
class SnapshotCopyTrial final : public StateTrial {
 public:
  SnapshotCopyTrial(const Case& point, Space space)
      : StateTrial(point, Form::right), copy_(space, cube_.inner_bytes()) {
    run(1);
  }

  Receipt run(std::uint64_t /*requests*/) override {
    copy(copy_.data(), memory_.data(), copy_.size());
    return {};
  }
  void check(const Pass& /*pass*/) override { inspector_.expect(copy_, content_, 0); }

 private:
  Buffer copy_;
};

/// A baseline for the stall: copies the interior with one 3-D copy of the GPU runtime.
class InteriorCopyTrial final : public StateTrial {
 public:
  InteriorCopyTrial(const Case& point, Space space)
      : StateTrial(point, Form::right), copy_(space, cube_.inner_bytes()) {
    run(1);
  }

  Receipt run(std::uint64_t /*requests*/) override {
    const detail::PitchedCopy rows{static_cast<std::byte*>(cube_.interior_of(memory_).data()),
                                   cube_.inner_row(),
                                   cube_.inner(),
                                   cube_.row_pitch(),
                                   cube_.inner(),
                                   cube_.side * cube_.row_pitch()};
    detail::runtime_of(backend_of(case_.space))
        .copy_pitched(Direction::write, rows, copy_.data(), stream_.enqueueing());
    stream_.finish();
    return {};
  }

  void check(const Pass& /*pass*/) override {
    const std::uint64_t row = cube_.inner_row();
    const auto expected = [&](Extent piece, std::byte* out) {
      while (piece.size > 0) {
        const std::uint64_t size = std::min(piece.size, row - piece.offset % row);
        content_({cube_.start_of_inner_row(piece.offset / row) + piece.offset % row, size}, out);
        out += size;
        piece = piece.after(size);
      }
    };
    inspector_.expect(copy_, expected, 0);
  }

 private:
  Buffer copy_;
};

/// A baseline for a durable save: one contiguous write of as many bytes, with no format and no
/// checksums.
class RawWriteTrial final : public StateTrial {
 public:
  explicit RawWriteTrial(const Case& point) : StateTrial(point, Form::right) {}

  Receipt run(std::uint64_t /*requests*/) override {
    const Storage file(file_, Mode::replace);
    const Receipt receipt = write(Stream{}, file, buffer_->span(0, cube_.inner_bytes()));
    file.commit();
    return receipt;
  }
  void check(const Pass& /*pass*/) override {
    inspector_.expect(buffer_->span(0, cube_.inner_bytes()), stored_content(Storage(file_), 0), 0);
  }
};

class MirrorWriteTrial final : public StateTrial {
 public:
  explicit MirrorWriteTrial(const Case& point)
      : StateTrial(point, Form::right), mirror_(cube_.bytes()) {}

  Receipt run(std::uint64_t /*requests*/) override {
    copy(mirror_.data(), memory_.data(), mirror_.size());
    write_by_libhdf5(file_, cube_, mirror_.data());
    return detail::receipt_for(Route::naive, cube_.inner_bytes());
  }
  void check(const Pass& /*pass*/) override { expect_in_file(); }

 private:
  std::vector<std::byte> mirror_;
};

class MirrorGzipTrial final : public StateTrial {
 public:
  explicit MirrorGzipTrial(const Case& point)
      : StateTrial(point, Form::left, Values::flow), mirror_(cube_.bytes()) {}

  Receipt run(std::uint64_t /*requests*/) override {
    copy(mirror_.data(), memory_.data(), mirror_.size());
    write_rounded_by_libhdf5(file_, cube_, mirror_.data());
    return detail::receipt_for(Route::naive, std::filesystem::file_size(file_));
  }
  void check(const Pass& /*pass*/) override { expect_rounded_in(ArrayFile(file_)["u"]); }
  Figures take_figures() override { return figures_; }

 private:
  std::vector<std::byte> mirror_;
};

/// Times a restore, including opening the file.
class RestoreTrial : public StateTrial {
 public:
  RestoreTrial(const Case& point, Form form, Values values = Values::noise)
      : StateTrial(point, form, values), checkpoint_(checkpoint_with(Snapshot::none)) {
    StateTrial::prepare(1);
    checkpoint_.save({}, 1);
    cache_.emplace(Storage(file_), point.cache);
    (void)checkpoint_.restore({});
    note_ratio();
    evict_from_cache(Storage(file_));
  }

  void prepare(std::uint64_t /*requests*/) override {
    poison_interior();
    cache_->begin_pass({0, Storage(file_).size()});
  }
  Receipt run(std::uint64_t /*requests*/) override {
    (void)checkpoint_.restore({});
    return checkpoint_.restored();
  }
  void check(const Pass& pass) final {
    cache_->end_pass();
    inspector_.expect(memory_, content_, 0);
    cache_->require_for_reads(values_ == Values::noise ? pass : pass.of_moved_bytes());
  }
  Figures take_figures() final {
    Figures all = cache_->take_figures();
    all.insert(figures_.begin(), figures_.end());
    return all;
  }

 private:
  SpanCheckpoint checkpoint_;
  std::optional<CacheControl> cache_;
};

class MirrorRestoreTrial final : public RestoreTrial {
 public:
  explicit MirrorRestoreTrial(const Case& point)
      : RestoreTrial(point, Form::right), mirror_(cube_.bytes()) {}

  void prepare(std::uint64_t requests) override {
    RestoreTrial::prepare(requests);
    copy(mirror_.data(), memory_.data(), mirror_.size());
  }
  Receipt run(std::uint64_t /*requests*/) override {
    read_by_libhdf5(file_, cube_, mirror_.data());
    copy(memory_.data(), mirror_.data(), mirror_.size());
    return detail::receipt_for(Route::naive, cube_.inner_bytes());
  }

 private:
  std::vector<std::byte> mirror_;
};

class CheckpointRows {
 public:
  CheckpointRows(Plan& plan, const Case& point) : plan_(plan), point_(point) {}

  void add_all() {
    for (const auto& [name, form] : forms) add<RestoreTrial>("auto", "restore", name, form);
    add<MirrorRestoreTrial>("libhdf5", "restore", "right");
    add_compressed("compressed", Values::flow);
    add_compressed("compressed-10-bits", Values::flow_with_10_bits);
    if (point_.cache != Cache::warm) return;
    add_stalls();
    for (const auto& [name, form] : forms) {
      // The stall of a cube does not depend on its layout.
      const bool is_cube = form <= Form::left;
      add<SaveTrial>("auto", is_cube ? "durable" : "stall", name, form, Snapshot::pinned, is_cube);
    }
    add<SeriesTrial>("auto", "stall", "series", false);
    add<MirrorGzipTrial>("libhdf5", "durable", "series");
    add<MirrorWriteTrial>("libhdf5", "durable", "right");
    add<RawWriteTrial>("auto", "durable", "raw");
    if (const auto reason = why_no_kernels(point_.space))
      return plan_.leave_out(point_.name("checkpoint").with("work", "loop"), *reason);
    add<LoopTrial>("auto", "loop", "right");
    add<SeriesTrial>("auto", "loop", "series", true);
  }

 private:
  static constexpr std::array<std::pair<std::string_view, Form>, 5> forms{
      {{"right", Form::right},
       {"left", Form::left},
       {"blocks", Form::blocks},
       {"structs", Form::structs},
       {"arrays", Form::arrays}}};

  void add_compressed(std::string_view form, Values values) {
    add<RestoreTrial>("auto", "restore", form, Form::left, values);
    if (point_.cache != Cache::warm) return;
    for (const bool awaits_file : {false, true}) {
      add<SaveTrial>("auto", awaits_file ? "durable" : "stall", form, Form::left, Snapshot::pinned,
                     awaits_file, values);
    }
  }

  void add_stalls() {
    using detail::MemoryKind;
    const Backend backend = backend_of(point_.space);
    const bool is_host = detail::is_host_memory(point_.space);
    const std::string_view usual = is_host ? "host" : "pinned";
    add<SaveTrial>("auto", "stall", usual, Form::right, Snapshot::pinned, false);
    add<SnapshotCopyTrial>("copy", "stall", usual,
                           is_host ? Space::host : detail::space_with(backend, MemoryKind::pinned));
    if (is_host) return;
    add<SaveTrial>("auto", "stall", "device", Form::right, Snapshot::device, false);
    const Space device = detail::space_with(backend, MemoryKind::device);
    add<SnapshotCopyTrial>("copy", "stall", "device", device);
    add<InteriorCopyTrial>("copy", "stall", "device-interior", device);
  }

  template <class Kind, class... Arguments>
  void add(std::string_view path, std::string_view work, std::string_view form,
           Arguments... arguments) {
    if (path != "auto" && !point_.has_default_settings()) return;
    plan_.add(
        {point_.name("checkpoint", path)
             .with("work", work)
             .with("form", form)
             .with("side", Cube::within(point_.size).side),
         point_.group(work == "restore" ? Direction::read : Direction::write),
         [point = point_, arguments...] { return std::make_unique<Kind>(point, arguments...); },
         work == "stall" ? "copy" : ""});
  }

  Plan& plan_;
  const Case& point_;
};

}  // namespace

void plan_checkpoint(Plan& plan) {
  plan.for_each_case("checkpoint", {.caches = {Cache::warm}}, [&](const Case& point) {
    if (point.options.path != Path::automatic) return;
    if (!point.has_directory())
      return plan.leave_out(point.name("checkpoint"), "the target is not one directory");
    if (!Cube::within(point.size).has_interior())
      return plan.leave_out(point.name("checkpoint"), "a cube of this size has no interior");
    CheckpointRows(plan, point).add_all();
  });
}

}  // namespace sluice::bench
