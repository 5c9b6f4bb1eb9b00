if(SLUICE_HDF5)
  include("${PROJECT_SOURCE_DIR}/cmake/hdf5.cmake")
  sluice_find_hdf5()
  sluice_hdf5_version(version release)
endif()
if(NOT SLUICE_HDF5 OR NOT release VERSION_GREATER_EQUAL 1.10.7)
  if(SLUICE_HDF5 AND NOT SLUICE_HDF5 STREQUAL "AUTO")
    message(FATAL_ERROR "SLUICE_HDF5 is ON, but libhdf5 1.10.7 or later was not found. Set HDF5_ROOT.")
  endif()
  message(STATUS "Sluice: HDF5 OFF")
  target_sources(sluice_arrays PRIVATE absent.cpp)
  return()
endif()

message(STATUS "Sluice: HDF5 ${version}")
set(sluice_hdf5_version ${version} PARENT_SCOPE)
target_sources(
  sluice_arrays
  PRIVATE attributes.cpp builder.cpp chunk_index.cpp chunks.cpp conventions.cpp dataset.cpp
          dataset_plan.cpp describe.cpp dimensions.cpp driver.cpp filters.cpp finish.cpp lay_out.cpp
          library.cpp library_filters.cpp links.cpp listed_chunks.cpp open.cpp
          other_files.cpp raw_metadata.cpp seal.cpp sluice_metadata.cpp types.cpp virtual_dataset.cpp)
add_library(sluice_hdf5 INTERFACE)
target_include_directories(sluice_hdf5 SYSTEM INTERFACE "${SLUICE_HDF5_INCLUDE_DIR}")
target_link_libraries(sluice_hdf5 INTERFACE "${SLUICE_HDF5_LIBRARY}")
target_link_libraries(sluice_arrays PRIVATE sluice_hdf5)
target_link_libraries(sluice_core PRIVATE "$<BUILD_INTERFACE:sluice_hdf5>")

# A parallel build's header includes MPI's. Sluice uses none of that.
file(STRINGS "${SLUICE_HDF5_INCLUDE_DIR}/H5pubconf.h" is_parallel REGEX "define H5_HAVE_PARALLEL ")
if(is_parallel)
  find_package(MPI REQUIRED COMPONENTS CXX)
  target_include_directories(sluice_hdf5 SYSTEM INTERFACE ${MPI_CXX_INCLUDE_DIRS})
  target_compile_definitions(sluice_hdf5 INTERFACE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
endif()
