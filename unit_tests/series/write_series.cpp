// Writes the series that test_series.py opens. Each value is x + 10 y + 100 z + 1000 time.
//
//   sluice_write_series NAME RANKS [STEP...]

#include <deque>
#include <numeric>

#include <sluice/saving.hpp>

#include "scale/thread_ranks.hpp"

namespace sluice::test {
namespace {

const std::map<char, std::vector<double>> edges{
    {'x', {0, 1, 2, 4, 5, 6, 8}}, {'y', {0, 2, 3, 5}}, {'z', {1, 2, 3, 4, 6}}};

/// One rank's slab along x of an array whose View has these axes. `c` and `d` count three and two
/// components.
class Field {
 public:
  Field(std::string axes, bool is_on_cells, const detail::Ranks& own)
      : axes_(std::move(axes)), is_on_cells_(is_on_cells) {
    for (const char axis : axes_) {
      const std::uint64_t length = axis == 'c'   ? 3
                                   : axis == 'd' ? 2
                                                 : edges.at(axis).size() - (is_on_cells ? 1 : 0);
      const std::uint64_t start = axis == 'x' ? length * own.rank / own.size : 0;
      placement_.shape.push_back(length);
      placement_.start.push_back(start);
      extents_.push_back(axis == 'x' ? length * (own.rank + 1) / own.size - start : length);
    }
    values_.resize(std::reduce(extents_.begin(), extents_.end(), 1UL, std::multiplies<>()));
  }

  AddedArray add_to(SpanSeries& series, const std::string& name, double time) {
    for (std::size_t number = 0; number < values_.size(); ++number) {
      values_[number] = 1000 * time;
      for (std::size_t axis = axes_.size(), rest = number; axis-- > 0; rest /= extents_[axis])
        values_[number] += term(axes_[axis], placement_.start[axis] + rest % extents_[axis]);
    }
    std::vector<std::string> names;
    for (const char axis : axes_) names.push_back({axis});
    return series.add(name, {values_.data(), Space::host, extents_}, placement_).dimensions(names);
  }

 private:
  [[nodiscard]] double term(char axis, std::size_t index) const {
    if (!edges.contains(axis)) return 0.25 * static_cast<double>(index);
    const std::vector<double>& all = edges.at(axis);
    return (axis == 'x'   ? 1
            : axis == 'y' ? 10
                          : 100) *
           (all[index] + all[index + (is_on_cells_ ? 1 : 0)]) / 2;
  }

  std::string axes_;
  bool is_on_cells_;
  Placement placement_;
  Indices extents_;
  std::vector<double> values_;
};

void write_steps(const std::string& name, const detail::Ranks& own, std::span<char*> steps) {
  SpanSeries series(name, own);
  for (const auto& [axis, positions] : edges)
    series.coordinate({axis}, positions).set("units", "m");
  series.time().set("units", "s");
  std::deque<Field> fields;
  for (const char* axes : {"xyz", "zyx", "yxz", "cxyz", "xz", "yxd"})
    fields.emplace_back(axes, axes[0] == 'y', own);
  for (const char* word : steps) {
    const std::uint64_t step = std::stoull(word);
    const double time = static_cast<double>(step) / 2;
    fields[0].add_to(series, "rho", time).as(ValueType::float32).compressed();
    fields[1].add_to(series, "<p> & \"größe\"", time).set("units", "</Attribute>\n&amp;");
    fields[2].add_to(series, "cells", time).as(ValueType::float32);
    fields[3].add_to(series, "velocity", time).compressed();
    fields[4].add_to(series, "plane", time);
    fields[5].add_to(series, "ρ", time);
    // Rank r has r + step particles, so rank 0 has none at step 0.
    std::vector<std::array<double, 3>> positions(own.rank + step);
    std::vector<std::int64_t> marks;
    for (auto& one : positions) {
      one = {static_cast<double>(marks.size() % 8), static_cast<double>(own.rank), 2};
      marks.push_back(static_cast<std::int64_t>(one[0] + 10 * one[1] + 100 * one[2] + 1000 * time));
    }
    series.points("dust",
                  {ValueType::float64, positions.data(), Space::host, {positions.size(), 3}},
                  concatenated);
    series.add("mark", {marks.data(), Space::host, {marks.size()}}, concatenated).compressed();
    series.write({}, step, time);
  }
  series.wait();
}

/// The steps have no mesh, one mesh twice at one time, and two meshes.
void write_changing_forms(const std::string& name, const detail::Ranks& own) {
  SpanSeries series(name, own);
  for (const auto& [axis, positions] : edges) series.coordinate({axis}, positions);
  Field line("x", false, own);
  Field plane("xz", false, own);
  series.write({}, 0, 0);
  for (const unsigned step : {1, 2, 3}) {
    line.add_to(series, "line", step);
    if (step == 3) plane.add_to(series, "plane", step);
    series.write({}, step, step == 3 ? 2 : 1);
  }
  series.wait();
}

}  // namespace
}  // namespace sluice::test

int main(int argc, char** argv) {
  sluice::bench::on_thread_ranks(std::stoul(argv[2]), [&](const auto& own) {
    if (argc == 3) return sluice::test::write_changing_forms(argv[1], own);
    sluice::test::write_steps(argv[1], own, std::span(argv, argc).subspan(3));
  });
}
