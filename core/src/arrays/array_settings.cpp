#include "arrays/array_settings.hpp"

#include <sluice/saving.hpp>

namespace sluice {
namespace {

/// Nothing changes unless the new stages can be used.
void change_stages(detail::ArraySettings& settings, const char* call,
                   const detail::ValueStages& stages) {
  using namespace detail;
  if (!settings.format) {
    fail(ErrorKind::invalid_argument,
         "a checkpoint must bring {} back exactly, and so refuses {}(); use an ArrayWriter",
         in_quotes(settings.name), call);
  }
  if (settings.is_closed) {
    fail(ErrorKind::invalid_argument, "{}() comes too late for {}: its writer has ended", call,
         in_quotes(settings.name));
  }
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

}  // namespace sluice
