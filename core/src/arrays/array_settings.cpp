#include "arrays/array_settings.hpp"

#include <sluice/saving.hpp>

namespace sluice {
namespace {

void require_open(const detail::ArraySettings& settings, const char* call) {
  if (!settings.is_closed) return;
  detail::fail(ErrorKind::invalid_argument, "{}() comes too late for {}: its writer has ended",
               call, detail::in_quotes(settings.name));
}

/// Nothing changes unless the new stages can be used.
void change_stages(detail::ArraySettings& settings, const char* call,
                   const detail::ValueStages& stages) {
  using namespace detail;
  if (!settings.format) {
    fail(ErrorKind::invalid_argument,
         "a checkpoint must bring {} back exactly, and so refuses {}(); use an ArrayWriter",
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
  detail::require_compressible(settings_->format.value_or(detail::Format::hdf5), settings_->name);
  settings_->is_compressed = true;
  return *this;
}

}  // namespace sluice
