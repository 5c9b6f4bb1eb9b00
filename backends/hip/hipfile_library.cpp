#include "hip/hipfile_library.hpp"

#include <strings.h>

#include <cstdlib>

#include "base/descriptor.hpp"
#include "base/fail.hpp"
#include "vendor_library.hpp"

namespace sluice::detail {
namespace {

bool is_set_to(const char* variable, const char* value) {
  const char* found = std::getenv(variable);  // NOLINT(concurrency-mt-unsafe): as hipFile does
  return found != nullptr && strcasecmp(found, value) == 0;
}

/// hipFile has no call that tells how it has served a request. Only its two settings prove
/// anything.
Route route_by_settings() {
  if (is_set_to("HIPFILE_FORCE_COMPAT_MODE", "true")) return Route::hipfile_compat;
  return is_set_to("HIPFILE_ALLOW_COMPAT_MODE", "false") ? Route::hipfile_direct
                                                         : Route::hipfile_unknown;
}

class HipfileLibrary final : public VendorLibrary {
 public:
  HipfileLibrary() : VendorLibrary("hipFile", "libhipfile.so.0") {
    const StandardNumbersTaken taken;
    if (const int error = open_driver())
      fail(ErrorKind::unavailable, "hipFile does not start: {}", describe(error));
  }

  bool has_direct_driver() override { return true; }
  std::optional<Counts> counts(Direction /*direction*/) override { return std::nullopt; }

  /// It reads its settings once, at a moment of its own, so they count only while they stay as they
  /// were at the start.
  std::optional<Route> settled_route() override {
    return route_by_settings() == at_start_ ? at_start_ : Route::hipfile_unknown;
  }

 private:
  [[nodiscard]] const char* words_for(int error) const override { return error_text_(error); }

  const char* (*error_text_)(int) = require<const char*(int)>("GetOpErrorString");
  Route at_start_ = route_by_settings();
};

}  // namespace

VendorIo& hipfile_library() {
  static auto* const library = new HipfileLibrary;
  return *library;
}

}  // namespace sluice::detail
