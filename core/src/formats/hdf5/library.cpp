#include "formats/hdf5/library.hpp"

#include <pthread.h>

#include "base/process.hpp"
#include "formats/formats.hpp"

namespace sluice::detail {

void require_hdf5() {}

namespace hdf5 {
namespace {

struct LibraryMutex : std::recursive_mutex {
  /// Guarded by the mutex.
  std::optional<Error> from_callback;
};

/// Holds the mutex across a fork, so that a child never finds libhdf5 in the middle of another
/// thread's call. The child gets a new mutex.
[[gnu::constructor]] void lock_across_forks() {
  pthread_atfork([] { process_wide<LibraryMutex>().lock(); },
                 [] { process_wide<LibraryMutex>().unlock(); }, nullptr);
}

}  // namespace

Scope::Scope() : lock_(process_wide<LibraryMutex>()) {
  has_silenced_ = H5open() >= 0 && H5Eget_auto2(H5E_DEFAULT, &printer_, &printer_data_) >= 0 &&
                  H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr) >= 0;
  process_wide<LibraryMutex>().from_callback.reset();
  errno = 0;
}

Scope::~Scope() {
  if (has_silenced_) H5Eset_auto2(H5E_DEFAULT, printer_, printer_data_);
}

void throw_from_next_failure(const Error& error) {
  process_wide<LibraryMutex>().from_callback = error;
}

void throw_failure() {
  if (const auto error = std::exchange(process_wide<LibraryMutex>().from_callback, {}))
    throw deep_copy_of(*error);
  Failure failure{"libhdf5 gives no reason", std::exchange(errno, 0)};
  const auto take_innermost = [](unsigned depth, const H5E_error2_t* error, void* cause) -> herr_t {
    if (depth == 0 && error->desc != nullptr) *static_cast<std::string*>(cause) = error->desc;
    return 0;
  };
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, take_innermost, &failure.cause);
  failure.cause = in_quotes(failure.cause);
  throw failure;  // NOLINT(misc-throw-by-value-catch-by-reference)
}

}  // namespace hdf5
}  // namespace sluice::detail
