#pragma once

#include "formats/hdf5/dataset.hpp"

namespace sluice::detail::hdf5 {

/// What netCDF-4 and MATLAB mean by their datasets, where that is not what HDF5 stores.
class Conventions {
 public:
  explicit Conventions(const Reopened& hdf5);

  /// If so, no dataset can be described before `find_dimensions` has seen all of them.
  [[nodiscard]] bool may_be_netcdf() const { return is_netcdf_ || tracks_order_; }
  void find_dimensions(std::span<const std::pair<std::string, Object>> datasets);

  /// Whether the dataset only gives a netCDF dimension its name.
  [[nodiscard]] bool is_dimension(const Object& dataset) const {
    return dimensions_.contains(dataset.address);
  }
  /// The name by which the format's own library knows the dataset.
  [[nodiscard]] std::string name_of(std::string path) const;
  /// The names of its first axes. That of an axis without a dimension is empty.
  [[nodiscard]] std::vector<std::string> dimensions_of(const Object& dataset) const;
  /// Changes the type or the shape to those that are meant, and returns how the values are packed.
  /// Throws if Sluice cannot give the values that are meant.
  [[nodiscard]] std::optional<kernels::Packing> apply(const Dataset& dataset, ValueType& type,
                                                      std::vector<std::uint64_t>& shape) const;

 private:
  /// A dataset's address, and one of its axes.
  using Axis = std::pair<std::uint64_t, std::size_t>;
  struct Variables {
    /// By their addresses.
    std::map<std::uint64_t, std::vector<hsize_t>> extents;
    /// By netCDF's number of the dimension.
    std::multimap<int, Axis> axes_by_dimension;
  };

  void attach(const std::string& name, const Object& dimension, const Variables& variables);
  void add_missing_records(const Dataset& dataset, std::vector<std::uint64_t>& shape) const;

  const Reopened& hdf5_;
  bool is_netcdf_ = false;
  /// netCDF tracks the order of its links. Only newer versions also sign the file.
  bool tracks_order_ = false;
  std::set<std::uint64_t> dimensions_;
  std::map<Axis, std::string> names_;
  /// For each axis along an unlimited dimension, the length of that dimension.
  std::map<Axis, std::uint64_t> lengths_;
};

}  // namespace sluice::detail::hdf5
