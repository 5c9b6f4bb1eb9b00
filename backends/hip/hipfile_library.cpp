#include "hip/hipfile_library.hpp"

#include <strings.h>

#include <cstdlib>
#include <fstream>

#include "base/descriptor.hpp"
#include "base/fail.hpp"
#include "vendor_library.hpp"

namespace sluice::detail {
namespace {

/// Whether `variable` has this value now, and also had it at the program's start. Both matter,
/// since hipFile reads each setting once, at an unspecified time.
bool has_always_been(const std::string& variable, const char* value) {
  const char* now =
      std::getenv(variable.c_str());  // NOLINT(concurrency-mt-unsafe): as hipFile does
  if (now == nullptr || strcasecmp(now, value) != 0) return false;
  static const std::string at_start = [] {
    std::ifstream file("/proc/self/environ");
    return '\0' + std::string(std::istreambuf_iterator<char>(file), {});
  }();
  return at_start.find('\0' + variable + '=' + now + '\0') != std::string::npos;
}

class HipfileLibrary final : public VendorLibrary {
 public:
  HipfileLibrary() : VendorLibrary("hipFile", "libhipfile.so.0") {
    const StdioReservation taken;
    if (const int error = open_driver())
      fail(ErrorKind::unavailable, "hipFile does not start: {}", describe(error));
  }

  bool has_direct_driver() override { return true; }
  std::optional<Counts> counts(Direction /*direction*/) override { return std::nullopt; }

  /// hipFile cannot report how it has served a request, so only its settings determine the route.
  std::optional<Route> fixed_route() override {
    if (has_always_been("HIPFILE_FORCE_COMPAT_MODE", "true")) return Route::hipfile_compat;
    return has_always_been("HIPFILE_ALLOW_COMPAT_MODE", "false") ? Route::hipfile_direct
                                                                 : Route::hipfile_unknown;
  }

  const char* why_it_may_use_cache() override {
    if (fixed_route() == Route::hipfile_direct) return nullptr;
    return "hipFile may fall back to the page cache, unless the program starts with "
           "HIPFILE_ALLOW_COMPAT_MODE=false";
  }

 private:
  [[nodiscard]] const char* error_text(int error) const override { return error_text_(error); }

  const char* (*error_text_)(int) = require<const char*(int)>("GetOpErrorString");
};

}  // namespace

VendorIo& hipfile_library() {
  static auto* const library = new HipfileLibrary;
  return *library;
}

}  // namespace sluice::detail
