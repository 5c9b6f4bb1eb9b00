#pragma once

#include "formats/hdf5/library.hpp"
#include "formats/open_file.hpp"

namespace sluice::detail::hdf5 {

/// The same file, open in libhdf5. None lasts beyond a call of Sluice's, because libhdf5 would give
/// whoever opens the file next the metadata that it has cached, however old that is.
class Reopened {
 public:
  /// Throws `replaced` if the name has come to mean another file, or none.
  explicit Reopened(const OpenFile& file);

  [[nodiscard]] hid_t root() const { return id_; }
  /// It follows no link to another file.
  [[nodiscard]] Id open(const std::string& name) const;
  [[nodiscard]] bool has(const std::string& name) const;

 private:
  Id id_;
  Id in_this_file_{H5Pcreate(H5P_LINK_ACCESS)};
};

}  // namespace sluice::detail::hdf5
