// The `arrays` suite: moves a cube of typed values between an HDF5 file and memory in several
// layouts, by every path. The baseline moves the same number of raw bytes.

#include <sluice/saving.hpp>

#include "checkpoint/cube.hpp"
#include "checkpoint/flow_field.hpp"
#include "checkpoint/scratch_folder.hpp"
#include "formats/description.hpp"
#include "harness/scramble.hpp"
#include "suites/cache_control.hpp"
#include "suites/suites.hpp"

namespace sluice::bench {
namespace {

/// The layout of the doubles in memory, and their form in the file.
struct ArrayForm {
  std::string_view name;
  bool is_layout_left = false;
  std::uint64_t ghosts = 0;
  /// Each value is the first member of a struct with this many doubles.
  std::uint64_t fields = 1;
  ValueType stored = ValueType::float64;
  bool is_checked = true;
  bool is_raw = false;
  /// Compressed values are a `FlowField`. If they are stored as float32, they keep 10 bits of
  /// mantissa.
  bool is_compressed = false;
};

constexpr std::array array_forms{
    ArrayForm{.name = "raw", .is_raw = true},
    ArrayForm{"right"},
    ArrayForm{"left", true},
    ArrayForm{"right-ghosts", false, Cube::ghosts},
    ArrayForm{"left-ghosts", true, Cube::ghosts},
    ArrayForm{.name = "left-unchecked", .is_layout_left = true, .is_checked = false},
    ArrayForm{.name = "field", .fields = 4},
    ArrayForm{.name = "float32", .is_layout_left = true, .stored = ValueType::float32},
    ArrayForm{.name = "compressed", .is_layout_left = true, .is_compressed = true},
    ArrayForm{.name = "compressed-10-bits",
              .is_layout_left = true,
              .stored = ValueType::float32,
              .is_compressed = true}};

/// A pass moves the array once. Each value is a function of its index, so memory and the file can
/// be checked independently.
class ArrayTrial : public Trial {
 public:
  [[nodiscard]] static std::uint64_t side_for(const Case& point, const ArrayForm& form) {
    return Cube::within(point.size / form.fields).side;
  }
  [[nodiscard]] std::uint64_t most_requests_per_pass() const final { return 1; }
  [[nodiscard]] std::uint64_t bytes_per_request(std::uint64_t /*size*/) const final {
    return inner_ * inner_ * inner_ * element_bytes(form_.stored);
  }

 protected:
  ArrayTrial(const Case& point, const ArrayForm& form)
      : case_(point),
        form_(form),
        folder_(point.target->given_name()),
        inspector_(point.workspace->inspector(point.space)),
        buffer_(point.workspace->buffer(point.space, point.size)) {}

  [[nodiscard]] Span memory() const {
    return buffer_->span(0, side_ * side_ * side_ * form_.fields * sizeof(double));
  }

  [[nodiscard]] ArraySpan array() const {
    Indices strides{side_ * side_ * form_.fields, side_ * form_.fields, form_.fields};
    const std::uint64_t first = form_.ghosts * (strides[0] + strides[1] + strides[2]);
    if (form_.is_layout_left) std::swap(strides[0], strides[2]);
    return {ValueType::float64,
            buffer_->data() + first * sizeof(double),
            case_.space,
            {inner_, inner_, inner_},
            strides};
  }

  [[nodiscard]] bool is_rounded() const {
    return form_.is_compressed && form_.stored == ValueType::float32;
  }

  /// The value of element `number`, which the stored type represents exactly.
  [[nodiscard]] double value_at(std::uint64_t number) const {
    if (!form_.is_compressed) return static_cast<float>(scramble(seed_ + number) >> 40) / 4096 + 1;
    const double value =
        field_.at(number / inner_ / inner_, number / inner_ % inner_, number % inner_);
    return is_rounded() ? with_10_bits(value) : value;
  }

  /// The expected memory, with each value multiplied by `factor`. Ghost cells and the other struct
  /// members are 0.
  [[nodiscard]] Content in_memory(double factor) const {
    return content_of_values<double>([this, factor](std::uint64_t place) {
      const std::uint64_t point = place / form_.fields;
      const std::uint64_t row = point / side_;
      std::array index{row / side_ - form_.ghosts, row % side_ - form_.ghosts,
                       point % side_ - form_.ghosts};
      if (place % form_.fields != 0 || std::ranges::max(index) >= inner_) return 0.0;
      if (form_.is_layout_left) std::swap(index[0], index[2]);
      return factor * value_at((index[0] * inner_ + index[1]) * inner_ + index[2]);
    });
  }

  void fill_memory(double factor) {
    if (case_.is_managed()) migrate(memory(), true);
    inspector_.fill(memory(), in_memory(factor));
  }

  Receipt save(const Options& options) const {
    if (form_.is_raw) {
      const Storage file(file_, Mode::replace);
      const Receipt receipt = write(Stream{}, file, memory(), 0, options);
      file.commit();
      return receipt;
    }
    SpanWriter writer(file_, options);
    const AddedArray added = writer.add("u", array()).as(form_.stored);
    if (form_.is_compressed) added.compressed();
    if (is_rounded()) added.keep_bits(10);
    return writer.commit(Stream{});
  }

  void expect_in_file() {
    const std::uint64_t offset = form_.is_raw || form_.is_compressed
                                     ? 0
                                     : ArrayFile(file_)["u"].description()->boxes.front().offset;
    const auto values = [this](std::uint64_t number) { return value_at(number); };
    const Content expected = form_.stored == ValueType::float32 ? content_of_values<float>(values)
                                                                : content_of_values<double>(values);
    const Span room = buffer_->span(0, bytes_per_request(0));
    if (!form_.is_compressed) {
      inspector_.fill(room, stored_content(Storage(file_), offset));
      return inspector_.expect(room, expected, offset);
    }
    // Decode with libdeflate on the host, which shares no code with the encoder and checks the
    // Adler-32.
    const Buffer decoded(Space::host, room.size());
    (void)read({form_.stored, decoded.data(), Space::host, {inner_, inner_, inner_}},
               ArrayFile(file_)["u"]);
    inspector_.expect(decoded, expected, 0);
    figures_["compression_ratio"] =
        static_cast<double>(room.size()) / static_cast<double>(std::filesystem::file_size(file_));
  }

  Case case_;
  ArrayForm form_;
  std::uint64_t side_ = side_for(case_, form_);
  std::uint64_t inner_ = side_ - 2 * form_.ghosts;
  ScratchFolder folder_;
  std::string file_ = folder_.path() / "u.h5";
  Inspector& inspector_;
  std::shared_ptr<Buffer> buffer_;
  std::uint64_t seed_ = scramble(case_.workspace->fresh_seed());
  FlowField field_{inner_, seed_};
  Figures figures_;
};

/// Reads the array. The time includes opening the file.
class ArrayReadTrial final : public ArrayTrial {
 public:
  ArrayReadTrial(const Case& point, const ArrayForm& form) : ArrayTrial(point, form) {
    fill_memory(1);
    (void)save({});
    expect_in_file();
    cache_.emplace(Storage(file_), point.cache);
    // The check has filled the page cache with small folios, which would slow the reads.
    evict_from_cache(Storage(file_));
    cache_->set({0, Storage(file_).size()});
    (void)run(1);
  }

  void prepare(std::uint64_t /*requests*/) override {
    fill_memory(-1);
    cache_->begin_pass({0, Storage(file_).size()});
  }

  Receipt run(std::uint64_t /*requests*/) override {
    if (form_.is_raw) return read(Stream{}, memory(), Storage(file_), 0, case_.options);
    StoredArray stored = ArrayFile(file_)["u"];
    if (!form_.is_checked) stored = stored.unchecked();
    return read(Stream{}, array(), stored.converted(), case_.options);
  }

  void check(const Pass& pass) override {
    cache_->end_pass();
    inspector_.expect(memory(), in_memory(1), 0);
    cache_->require_for_reads(form_.is_compressed ? pass.of_moved_bytes() : pass);
  }
  Figures take_figures() override {
    Figures all = cache_->take_figures();
    all.insert(figures_.begin(), figures_.end());
    return all;
  }

 private:
  std::optional<CacheControl> cache_;
};

/// Writes the array. The time runs until the file is durable.
class ArrayWriteTrial final : public ArrayTrial {
 public:
  ArrayWriteTrial(const Case& point, const ArrayForm& form) : ArrayTrial(point, form) {}

  void prepare(std::uint64_t /*requests*/) override {
    folder_.clear();
    seed_ = scramble(case_.workspace->fresh_seed());
    field_ = FlowField(inner_, seed_);
    fill_memory(1);
  }
  Receipt run(std::uint64_t /*requests*/) override { return save(case_.options); }
  void check(const Pass& /*pass*/) override {
    expect_in_file();
    if (!form_.is_raw) (void)read(Stream{}, array(), ArrayFile(file_)["u"].converted());
  }
  Figures take_figures() override { return figures_; }
};

template <class Kind>
void add_array_rows(Plan& plan, const Case& point, Direction direction) {
  const RowName all =
      point.name("arrays").with("work", direction == Direction::read ? "read" : "write");
  if (const auto reason = point.why_unavailable(direction)) return plan.leave_out(all, *reason);
  for (const ArrayForm& form : array_forms) {
    if (direction == Direction::write && !form.is_checked) continue;
    const RowName name = all.with("form", form.name);
    if (ArrayTrial::side_for(point, form) <= 2 * form.ghosts) {
      plan.leave_out(name, "a cube of this size has no interior");
      continue;
    }
    plan.add({name, point.group(direction), [=] { return std::make_unique<Kind>(point, form); }});
  }
}

}  // namespace

void plan_arrays(Plan& plan) {
  plan.for_each_case("arrays", {.caches = {Cache::warm}}, [&](const Case& point) {
    if (!point.has_directory())
      return plan.leave_out(point.name("arrays"), "the target is not one directory");
    add_array_rows<ArrayReadTrial>(plan, point, Direction::read);
    if (point.cache == Cache::warm) add_array_rows<ArrayWriteTrial>(plan, point, Direction::write);
  });
}

}  // namespace sluice::bench
