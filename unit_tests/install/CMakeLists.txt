# A sanitized library does not link into a plain consumer.
if(SLUICE_SANITIZE OR NOT SLUICE_INSTALL OR NOT PROJECT_IS_TOP_LEVEL)
  return()
endif()

# The consumers get this build's toolchain and dependencies, as a user would pass them.
set(settings "")
foreach(name CMAKE_CXX_COMPILER CMAKE_MAKE_PROGRAM CMAKE_PREFIX_PATH Kokkos_DIR fmt_DIR
             CUDAToolkit_ROOT hip_ROOT HDF5_ROOT SLUICE_CUDA SLUICE_HIP SLUICE_HDF5)
  if(${name})
    string(APPEND settings "set(${name} [[${${name}}]] CACHE STRING \"\")\n")
  elseif(name MATCHES "^SLUICE_")
    string(APPEND settings "set(${name} OFF CACHE STRING \"\")\n")
  endif()
endforeach()
file(WRITE "${CMAKE_CURRENT_BINARY_DIR}/settings.cmake" "${settings}")

foreach(suite installed subdirectory fetched packages)
  sluice_add_test(
    install ${suite} ${CMAKE_COMMAND} -E env "SLUICE_BUILD=${PROJECT_BINARY_DIR}"
    "CMAKE_COMMAND=${CMAKE_COMMAND}" "CMAKE_GENERATOR=${CMAKE_GENERATOR}" ${Python3_EXECUTABLE} -B
    -m unittest discover --verbose --start-directory "${CMAKE_CURRENT_SOURCE_DIR}"
    --pattern test_${suite}.py)
  set_tests_properties(install.${suite} PROPERTIES SKIP_REGULAR_EXPRESSION "OK \\(skipped")
endforeach()
# Both tests write install manifests into the build folder.
set_tests_properties(install.installed install.packages PROPERTIES RESOURCE_LOCK install)
