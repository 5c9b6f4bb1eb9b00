# Finds the HIP runtime, for the build and for the installed package.

# HIP's own CMake package requires the HIP compiler, which Sluice does not need.
function(sluice_find_hip)
  set(roots ${hip_ROOT} $ENV{hip_ROOT} $ENV{ROCM_PATH} /opt/rocm)
  find_path(SLUICE_HIP_INCLUDE_DIR hip/hip_runtime_api.h HINTS ${roots} PATH_SUFFIXES include)
  find_library(SLUICE_HIP_LIBRARY amdhip64 HINTS ${roots} PATH_SUFFIXES lib)
endfunction()

function(sluice_hip_major result)
  file(STRINGS "${SLUICE_HIP_INCLUDE_DIR}/hip/hip_version.h" line REGEX "define HIP_VERSION_MAJOR")
  string(REGEX MATCH "[0-9]+" major "${line}")
  set(${result} "${major}" PARENT_SCOPE)
endfunction()
