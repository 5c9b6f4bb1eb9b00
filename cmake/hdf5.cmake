# Finds libhdf5, for the build and for the installed package.

# CMake's FindHDF5 needs the C language, which a project that uses Sluice may not have enabled.
function(sluice_find_hdf5)
  set(roots ${HDF5_ROOT} $ENV{HDF5_ROOT})
  find_path(SLUICE_HDF5_INCLUDE_DIR H5pubconf.h HINTS ${roots} PATH_SUFFIXES include hdf5/serial)
  find_library(SLUICE_HDF5_LIBRARY NAMES hdf5 hdf5_serial NAMES_PER_DIR HINTS ${roots} PATH_SUFFIXES lib)
endfunction()

# Sets `series` to MAJOR.MINOR and `release` to MAJOR.MINOR.PATCH, or both to "none".
function(sluice_hdf5_version series release)
  set(${series} none PARENT_SCOPE)
  set(${release} none PARENT_SCOPE)
  if(SLUICE_HDF5_INCLUDE_DIR AND SLUICE_HDF5_LIBRARY)
    file(STRINGS "${SLUICE_HDF5_INCLUDE_DIR}/H5pubconf.h" line REGEX "define H5_VERSION ")
    string(REGEX MATCH "([0-9]+\\.[0-9]+)\\.[0-9]+" version "${line}")
    set(${series} "${CMAKE_MATCH_1}" PARENT_SCOPE)
    set(${release} "${version}" PARENT_SCOPE)
  endif()
endfunction()
