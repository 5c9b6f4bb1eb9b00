#pragma once

#include "formats/hdf5/dataset.hpp"

namespace sluice::detail::hdf5 {

/// Applies the conventions of netCDF-4 and MATLAB, where a dataset means something other than what
/// HDF5 stores.
class Conventions {
 public:
  explicit Conventions(const FileHandle& hdf5);

  /// Whether the file may be netCDF. If so, no dataset can be described before `find_dimensions`
  /// has seen all datasets.
  [[nodiscard]] bool may_be_netcdf() const { return is_netcdf_ || tracks_order_; }
  void find_dimensions(std::span<const std::pair<std::string, Object>> datasets);

  /// Whether the dataset is only a netCDF dimension, and not a variable.
  [[nodiscard]] bool is_dimension(const Object& dataset) const {
    return dimensions_.contains(dataset.address);
  }
  /// The name under which the netCDF library shows the dataset.
  [[nodiscard]] std::string name_of(std::string path) const;
  /// The names of the dataset's leading axes. An axis without a dimension has an empty name.
  [[nodiscard]] std::vector<std::string> dimensions_of(const Object& dataset) const;
  /// Adjusts `type` and `shape` to what the convention means, and returns the packing, if any.
  /// Throws if Sluice cannot produce the intended values.
  [[nodiscard]] std::optional<kernels::Packing> apply(const Dataset& dataset, ValueType& type,
                                                      std::vector<std::uint64_t>& shape) const;

 private:
  /// A dataset's address, and one of its axes.
  using Axis = std::pair<std::uint64_t, std::size_t>;
  struct Variables {
    /// The variables' extents, by dataset address.
    std::map<std::uint64_t, std::vector<hsize_t>> extents;
    /// The variables' axes, by netCDF dimension ID.
    std::multimap<int, Axis> axes_by_dimension;
  };

  void attach(const std::string& name, const Object& dimension, const Variables& variables);
  void add_missing_records(const Dataset& dataset, std::vector<std::uint64_t>& shape) const;

  const FileHandle& hdf5_;
  bool is_netcdf_ = false;
  /// Whether the file tracks link order, as all netCDF-4 files do. Only newer netCDF versions also
  /// add an identifying attribute.
  bool tracks_order_ = false;
  std::set<std::uint64_t> dimensions_;
  std::map<Axis, std::string> names_;
  /// For each axis along an unlimited dimension, the length of that dimension.
  std::map<Axis, std::uint64_t> lengths_;
};

}  // namespace sluice::detail::hdf5
