#pragma once

#include <optional>

#include "formats/hdf5/library.hpp"
#include "formats/open_file.hpp"

namespace sluice::detail::hdf5 {

/// A virtual file driver through which libhdf5 reads one `OpenFile`, and no other file. libhdf5
/// then opens nothing by name, takes no lock, and shares no cache with the program's own handles.
class Driver {
 public:
  explicit Driver(const OpenFile& file);
  Driver(const Driver&) = delete;
  Driver& operator=(const Driver&) = delete;
  ~Driver();

  /// The driver must outlast every identifier of the file.
  [[nodiscard]] Id open();

  /// While this is set, a read of raw data only stores its file range here. That is the only fast
  /// way to get a chunk's location from every version of libhdf5.
  Extent* raw_range = nullptr;

 private:
  struct Callbacks;

  const OpenFile& file_;
  hid_t id_;
};

}  // namespace sluice::detail::hdf5
