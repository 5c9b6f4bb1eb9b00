#include <sluice/saving.hpp>

#include <cmath>

#include "base/process.hpp"
#include "schedule/background_writes.hpp"
#include "series/series_index.hpp"
#include "writers/added_views.hpp"
#include "writers/collective_writer.hpp"
#include "writers/folder_lock.hpp"
#include "writers/step_files.hpp"

namespace sluice {

using namespace detail;

namespace {

CollectiveWriter::Settings settings_for(const SeriesOptions& options) {
  require_hdf5();
  require_valid(options.transfer);
  return {Format::hdf5, options.snapshot, options.transfer, Files::one, true};
}

/// Names the dimensions of concatenated rows or of blocks after the array.
void name_own_dimensions(PlannedArray& array) {
  for (std::size_t axis = 0; axis < array.shape.size(); ++axis)
    array.dimensions.push_back(axis == 0 ? array.name + "_index"
                                         : fmt::format("{}_{}", array.name, axis));
}

}  // namespace

class SpanSeries::State final : SaveHooks {
 public:
  State(const std::string& name, Ranks ranks, const SeriesOptions& options)
      : name_(name), writer_(std::move(ranks), settings_for(options), [this] {
          create_durably(name_.folder());
        }) {}

  AddedArray add(NamedSpan view, bool is_points) {
    const std::string name = view.name;
    require_free(name, find_coordinate(name) == coordinates_.end());
    AddedArray added = adopt(view, Format::hdf5);
    require_at_most("the rank of an array in a series", view.settings->rank.value_or(0),
                    max_rank - 1);
    const bool has_rows = distribution_kind(view) == DistributionKind::concatenated;
    if (views_.contains(name) && has_rows != rows_.contains(name)) {
      fail(ErrorKind::invalid_argument,
           "{} names both a concatenated array and another array; give each its own name, or "
           "remove the first",
           in_quotes(name));
    }
    views_.add(std::move(view));
    is_points ? (void)points_.insert(last_points_ = name) : (void)points_.erase(name);
    has_rows ? (void)(rows_[name] = last_points_) : (void)rows_.erase(name);
    return added;
  }

  AddedArray coordinate(const std::string& name, std::vector<double> positions) {
    require_free(name, !views_.contains(name));
    if (positions.empty())
      fail(ErrorKind::invalid_argument, "the coordinate {} is empty", in_quotes(name));
    NamedSpan array = coordinate_array(name, std::move(positions));
    const auto place = find_coordinate(name);
    return AddedArray(
        (place == coordinates_.end() ? coordinates_.emplace_back(array) : *place = array).settings);
  }

  void remove(const std::string& name) {
    if (const auto place = find_coordinate(name); place != coordinates_.end())
      coordinates_.erase(place);
    else if (!views_.remove(name))
      fail(ErrorKind::invalid_argument, "the series has no array {}", in_quotes(name));
    points_.erase(name);
    rows_.erase(name);
  }

  void write(Stream stream, std::uint64_t step, double time) {
    await_saves_in(name_.folder(), name_.prefix());
    writer_.begin(RankGroup::Call::write);
    step_ = step;
    time_ = time;
    writer_.start(stream, {*this, name_.file_of(step), attributes, step});
    for (const NamedSpan* view : added_) view->settings->attributes.fresh.clear();
    // Drop the grid's copies of the Views, so that a View that the program removes is freed at
    // once.
    grid_.reset();
  }

  Receipt wait() { return writer_.wait(); }

  const std::shared_ptr<ArraySettings> time_settings = coordinate_array(time_name, {0}).settings;
  LocalAttributes attributes;

 private:
  static void require_free(const std::string& name, bool is_free) {
    require_netcdf_name(name, "an array in a series");
    if (!is_free || name == time_name)
      fail(ErrorKind::invalid_argument, "{} cannot name both a coordinate and an array",
           in_quotes(name));
  }

  [[nodiscard]] std::vector<NamedSpan>::iterator find_coordinate(const std::string& name) {
    return std::ranges::find(coordinates_, name, &NamedSpan::name);
  }

  [[nodiscard]] std::vector<const NamedSpan*> arrays() override {
    if (!std::isfinite(time_))
      fail(ErrorKind::invalid_argument, "the time of step {} is {}", step_, time_);
    added_ = views_.take_for(NamedSpan::Use::save);
    grid_.emplace(coordinates_, added_);
    grid_->stored.emplace(time_name, coordinate_array(time_name, {time_})).first->second.settings =
        time_settings;
    std::vector<const NamedSpan*> all;
    for (auto& [name, array] : grid_->stored) {
      // Naming the dimensions marks the array as points in what the ranks compare, so a change also
      // triggers a new layout. An array that does not have two axes gets no names, and `arrange`
      // rejects its shape.
      if (points_.contains(name) && array.settings->dimensions.empty() && array.settings->rank == 2)
        array.settings->dimensions = {name + "_index", name + "_axis"};
      all.push_back(&array);
    }
    // The program's coordinates come first. The ranks compare arrays in this order, and everything
    // else depends on the coordinates.
    std::stable_partition(all.begin(), all.end(), [this](const NamedSpan* array) {
      return find_coordinate(array->name) != coordinates_.end();
    });
    return all;
  }

  /// The particles that an array belongs to: a set of points with as many rows as the array, or
  /// null. Prefers the points that the array had in the last step, and then those that were
  /// declared last before it.
  [[nodiscard]] const PlannedArray* points_of(const PlannedArray& array,
                                              std::span<const PlannedArray> all) const {
    const PlannedArray* found = nullptr;
    if (!rows_.contains(array.name)) return found;
    std::string& last = last_owners_[array.name];
    const std::string& preferred = points_.contains(last) ? last : rows_.at(array.name);
    for (const PlannedArray& other : all) {
      if (points_.contains(other.name) && other.shape.front() == array.shape.front() &&
          (found == nullptr || other.name == preferred))
        found = &other;
    }
    if (found != nullptr && array.shape.front() > 0) last = found->name;
    return found;
  }

  void arrange(std::span<PlannedArray> arrays) const override {
    for (PlannedArray& array : arrays) {
      const bool are_positions =
          array.shape.size() == 2 &&
          (array.shape[1] == 2 || array.shape[1] == 3 || array.shape[0] == 0);
      if (points_.contains(array.name) && !are_positions) {
        fail(ErrorKind::invalid_argument,
             "the points {} have the shape {}, and not a row of 2 or 3 coordinates for each",
             in_quotes(array.name), shape_text(array.shape));
      }
      if (!array.dimensions.empty() || array.shape.empty()) continue;
      name_own_dimensions(array);
      if (const PlannedArray* points = points_of(array, arrays))
        array.dimensions.front() = points->dimensions.front();
    }
    for (PlannedArray& array : arrays) {
      if (grid_->stored.at(array.name).is_constant) continue;
      require_at_most("the rank of an array in a series", array.shape.size(), max_rank - 1);
      array.shape.insert(array.shape.begin(), 1);
      array.dimensions.insert(array.dimensions.begin(), time_name);
    }
  }

  void plan(const FileLayout& layout, std::span<Words> answers) override {
    if (!*lock_) *lock_ = FolderLock::of(name_.hidden(".lock"), name_.work());
    (*lock_)->hold([] {});
    if (answers.size() > 1) SharedFile::remove_all(name_.folder(), hidden_prefix());
    const std::string meshes = xdmf_meshes({name_.file_of(step_).filename(), layout.arrays,
                                            grid_->axes, grid_->smallest_spacing(), points_});
    for (Words& words : answers) append_text(words, meshes);
  }
  [[nodiscard]] std::string hidden_prefix() const override {
    return SharedFile::prefix_for(name_.index());
  }
  [[nodiscard]] std::shared_ptr<Publication> publication(WordReader& words) override {
    return std::make_shared<IndexUpdate>(name_, step_, IndexedStep{time_, words.text()});
  }

  SeriesName name_;
  RegisteredViews views_;
  /// In the order in which they were first given.
  std::vector<NamedSpan> coordinates_;
  std::set<std::string> points_;
  std::string last_points_;
  /// For each concatenated array, the points that were declared last before it.
  std::map<std::string, std::string> rows_;
  /// On rank 0, for each concatenated array, the points that it was last stored with.
  mutable std::map<std::string, std::string> last_owners_;
  PerProcess<std::shared_ptr<FolderLock>> lock_;

  // The state of the last write.
  std::uint64_t step_ = 0;
  double time_ = 0;
  std::vector<const NamedSpan*> added_;
  std::optional<Grid> grid_;
  /// Declared after everything that a write uses, since its destructor waits for the write.
  CollectiveWriter writer_;
};

SpanSeries::SpanSeries(Ranks ranks, const std::string& name, const SeriesOptions& options)
    : state_(translate_exceptions(
          [&] { return std::make_unique<State>(name, std::move(ranks), options); })) {}
SpanSeries::SpanSeries(SpanSeries&& other) noexcept = default;
SpanSeries::~SpanSeries() = default;

AddedArray SpanSeries::add_named(NamedSpan array) { return state_->add(std::move(array), false); }
AddedArray SpanSeries::add_points(NamedSpan positions) {
  return state_->add(std::move(positions), true);
}

AddedArray SpanSeries::coordinate(const std::string& name, std::vector<double> positions) {
  return state_->coordinate(name, std::move(positions));
}

AddedArray SpanSeries::time() const { return AddedArray(state_->time_settings); }
void SpanSeries::remove(const std::string& name) { state_->remove(name); }

void SpanSeries::set_value(const std::string& name, const Attributes::Value& value) {
  state_->attributes.set_beside_step("a series", name, value);
}

void SpanSeries::write(Stream stream, std::uint64_t step, double time) {
  translate_exceptions([&] { state_->write(stream, step, time); });
}

Receipt SpanSeries::wait() { return state_->wait(); }

}  // namespace sluice
