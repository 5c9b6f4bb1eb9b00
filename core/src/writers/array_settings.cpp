#include "writers/array_settings.hpp"

#include <sluice/added_array.hpp>

namespace sluice {
namespace {

void require_open(const detail::ArraySettings& settings, const char* call) {
  if (!settings.is_closed) return;
  detail::fail(ErrorKind::invalid_argument, "{}() comes too late for {}: its writer has ended",
               call, detail::in_quotes(settings.name));
}

void require_in_hdf5(const detail::ArraySettings& settings, const char* action,
                     const char* feature) {
  require_hdf5_for(settings.format.value_or(detail::Format::hdf5), settings.name, action, feature);
}

/// Replaces the stages. If the new stages are invalid, throws and changes nothing.
void change_stages(detail::ArraySettings& settings, const char* call,
                   const detail::ValueStages& stages) {
  using namespace detail;
  if (!settings.format) {
    fail(ErrorKind::invalid_argument,
         "a checkpoint must bring {} back exactly, and so refuses {}(); use an ArrayWriter or a "
         "Series",
         in_quotes(settings.name), call);
  }
  require_open(settings, call);
  (void)ArraySettings{settings.name, stages}.conversion();
  require_storable_type(*settings.format, settings.name, stages.to);
  settings.stages = stages;
}

}  // namespace

AddedArray AddedArray::as(ValueType type) const {
  detail::ValueStages stages = settings_->stages;
  stages.to = type;
  change_stages(*settings_, "as", stages);
  return *this;
}

AddedArray AddedArray::keep_bits(unsigned bits) const {
  detail::require_at_most("keep_bits", bits, 64);
  detail::ValueStages stages = settings_->stages;
  stages.kept_bits = bits;
  change_stages(*settings_, "keep_bits", stages);
  return *this;
}

AddedArray AddedArray::compressed() const {
  require_open(*settings_, "compressed");
  require_in_hdf5(*settings_, "be compressed", "compression");
  settings_->is_compressed = true;
  return *this;
}

AddedArray AddedArray::dimensions(const std::vector<std::string>& names) const {
  require_open(*settings_, "dimensions");
  require_in_hdf5(*settings_, "have dimensions", "names for axes");
  for (const std::string& name : names) detail::require_netcdf_name(name, "a dimension");
  detail::ArraySettings changed = *settings_;
  changed.dimensions = names;
  changed.require_dimensions_for(changed.rank.value_or(names.size()));
  *settings_ = std::move(changed);
  return *this;
}

AddedArray AddedArray::set_value(const std::string& name, const Attributes::Value& value) const {
  using namespace detail;
  require_open(*settings_, "set");
  require_in_hdf5(*settings_, "have attributes", "attributes of arrays");
  require_hdf5_attribute(name, value);
  if (is_reserved_attribute(name, true)) {
    fail(ErrorKind::invalid_argument, "{} cannot have the attribute {}, which the format reserves",
         in_quotes(settings_->name), in_quotes(name));
  }
  settings_->attributes.set(name, value);
  return *this;
}

namespace detail {

void ArraySettings::require_dimensions_for(std::size_t axes) const {
  if (dimensions.empty() || dimensions.size() == axes) return;
  fail(ErrorKind::invalid_argument, "{} has {} axes, but {} names of dimensions", in_quotes(name),
       axes, dimensions.size());
}

void LocalAttributes::set_beside_step(const char* owner, const std::string& name,
                                      const Attributes::Value& value) {
  if (name == step_attribute)
    fail(ErrorKind::invalid_argument, "{} sets the attribute 'step' itself", owner);
  require_hdf5_attribute(name, value);
  set(name, value);
}

}  // namespace detail
}  // namespace sluice
