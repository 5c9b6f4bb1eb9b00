// The `load` suite: loads a safetensors file of many tensors. The time runs from opening the file
// until all tensors are in memory.

#include <sluice/saving.hpp>

#include "base/fail.hpp"
#include "checkpoint/scratch_folder.hpp"
#include "suites/cache_control.hpp"
#include "suites/suites.hpp"

namespace sluice::bench {
namespace {

/// The tensors have gaps between them in memory, and the gaps are checked too.
class LoadTrial final : public Trial {
 public:
  LoadTrial(const Case& point, std::uint64_t tensor_bytes, bool is_checked)
      : case_(point),
        tensor_bytes_(tensor_bytes),
        count_(point.size / tensor_bytes),
        pitch_(tensor_bytes + std::min<std::uint64_t>(tensor_bytes, buffer_alignment)),
        is_checked_(is_checked),
        folder_(point.target->given_name()),
        file_(folder_.path() / "model.safetensors"),
        inspector_(point.workspace->inspector(point.space)),
        buffer_(point.workspace->buffer(point.space, count_ * pitch_)),
        memory_(buffer_->span(0, count_ * pitch_)),
        content_(random_content(point.workspace->fresh_seed())) {
    inspector_.fill(memory_, content_);
    SpanWriter writer(file_, {});
    for (std::uint64_t number = 0; number < count_; ++number)
      writer.add(fmt::format("model.layers.{:07}.weight", number), tensor(number));
    (void)writer.commit();
    cache_.emplace(Storage(file_), point.cache);
    (void)run(1);
  }

  [[nodiscard]] std::uint64_t most_requests_per_pass() const override { return 1; }
  [[nodiscard]] std::uint64_t bytes_per_request(std::uint64_t /*size*/) const override {
    return count_ * tensor_bytes_;
  }

  void prepare(std::uint64_t /*requests*/) override {
    if (case_.is_managed()) migrate(memory_, true);
    inspector_.fill(memory_, complement_in_rows(content_, pitch_, {0, tensor_bytes_},
                                                [](std::uint64_t) { return true; }));
    cache_->begin_pass({0, Storage(file_).size()});
  }

  Receipt run(std::uint64_t /*requests*/) override {
    std::vector<ArrayPart> parts;
    for (const StoredArray& stored : ArrayFile(file_).arrays())
      parts.push_back({tensor(parts.size()), is_checked_ ? stored : stored.unchecked()});
    return read_arrays_async({}, parts, case_.options).wait();
  }

  void check(const Pass& pass) override {
    cache_->end_pass();
    inspector_.expect(memory_, content_, 0);
    cache_->require_for_reads(pass);
  }
  Figures take_figures() override { return cache_->take_figures(); }

 private:
  [[nodiscard]] ArraySpan tensor(std::uint64_t number) const {
    return {buffer_->data() + number * pitch_, case_.space, {tensor_bytes_}};
  }

  Case case_;
  std::uint64_t tensor_bytes_;
  std::uint64_t count_;
  std::uint64_t pitch_;
  bool is_checked_;
  ScratchFolder folder_;
  std::string file_;
  Inspector& inspector_;
  std::shared_ptr<Buffer> buffer_;
  Span memory_;
  Content content_;
  std::optional<CacheControl> cache_;
};

}  // namespace

void plan_load(Plan& plan) {
  plan.for_each_case("load", {.caches = {Cache::warm}}, [&](const Case& point) {
    if (point.options.path != Path::automatic) return;
    if (!point.has_directory())
      return plan.leave_out(point.name("load"), "the target is not one directory");
    constexpr std::array<std::uint64_t, 2> usual{16 * detail::mib, 512 * detail::kib};
    for (const std::uint64_t bytes : chosen_or(plan.sweep().segments, usual)) {
      for (const bool is_checked : {false, true}) {
        const RowName name = point.name("load")
                                 .with("form", is_checked ? "checked" : "unchecked")
                                 .with("segment", bytes);
        if (bytes > point.size) {
          plan.leave_out(name, "a tensor is larger than the file");
        } else if (point.size / bytes > max_arrays) {
          plan.leave_out(name, fmt::format("there would be more than {} tensors", max_arrays));
        } else {
          plan.add({name, point.group(Direction::read),
                    [=] { return std::make_unique<LoadTrial>(point, bytes, is_checked); }});
        }
      }
    }
  });
}

}  // namespace sluice::bench
