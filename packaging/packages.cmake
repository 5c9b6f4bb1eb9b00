# `cpack` makes two Debian packages: sluice, and sluice-dkms with the module's sources.
set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_NAME sluice)
set(CPACK_PACKAGE_CONTACT "The Sluice project" CACHE STRING "The Maintainer of the Debian packages")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "moves bytes between NVMe storage and GPU memory")
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_STRIP_FILES ON)
set(CPACK_COMPONENTS_ALL sluice dkms)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
# The folders' permissions must not depend on the umask.
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)

set(CPACK_DEBIAN_SLUICE_PACKAGE_NAME sluice)
set(CPACK_DEBIAN_SLUICE_DESCRIPTION
    "A C++20 library for Kokkos programs, with its headers and CMake package.")
set(CPACK_DEBIAN_SLUICE_PACKAGE_SUGGESTS sluice-dkms)
set(CPACK_DEBIAN_SLUICE_PACKAGE_DEPENDS pkg-config)
if(SLUICE_BUILD_BENCH)
  string(APPEND CPACK_DEBIAN_SLUICE_DESCRIPTION
         "\nThe program sluice measures each path, and sluice-report draws the results.")
  string(APPEND CPACK_DEBIAN_SLUICE_PACKAGE_DEPENDS
         ", python3 (>= 3.9), python3-matplotlib (>= 3.5), python3-scipy")
  set(CPACK_DEBIAN_SLUICE_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_SLUICE_PACKAGE_CONTROL_EXTRA "${CMAKE_CURRENT_LIST_DIR}/sluice/prerm")
  set(CPACK_SLUICE_PROGRAM "${PROJECT_BINARY_DIR}/bin/sluice")
  set(CPACK_SLUICE_NEEDED_FILES "${SLUICE_REPORT_PYTHON}")
endif()

# The files that find_package(Sluice) looks for. depends.cmake finds the packages that own them.
get_directory_property(uring DIRECTORY core DEFINITION SLUICE_URING_LINK_LIBRARIES)
get_directory_property(hwloc DIRECTORY core DEFINITION SLUICE_HWLOC_LINK_LIBRARIES)
get_directory_property(codecs DIRECTORY core DEFINITION SLUICE_CODECS_LINK_LIBRARIES)
list(APPEND CPACK_SLUICE_NEEDED_FILES "${fmt_DIR}/fmt-config.cmake" ${uring} ${hwloc} ${codecs})
if(sluice_hdf5_version)
  list(APPEND CPACK_SLUICE_NEEDED_FILES "${SLUICE_HDF5_LIBRARY}")
endif()
if(sluice_hip_major)
  list(APPEND CPACK_SLUICE_NEEDED_FILES "${SLUICE_HIP_LIBRARY}")
endif()
set(CPACK_SLUICE_KOKKOS_FILE "${Kokkos_CONFIG}")
set(CPACK_PROJECT_CONFIG_FILE "${CMAKE_CURRENT_LIST_DIR}/depends.cmake")

set(CPACK_DEBIAN_DKMS_PACKAGE_NAME sluice-dkms)
set(CPACK_DEBIAN_DKMS_DESCRIPTION
    "The sources of sluice.ko, which lets an NVMe controller reach GPU memory.\nDKMS builds it for each kernel that has its headers installed.")
set(CPACK_DEBIAN_DKMS_PACKAGE_ARCHITECTURE all)
set(CPACK_DEBIAN_DKMS_PACKAGE_SECTION kernel)
set(CPACK_DEBIAN_DKMS_PACKAGE_DEPENDS dkms)
foreach(script postinst prerm)
  configure_file("${CMAKE_CURRENT_LIST_DIR}/dkms/${script}.in" package/dkms/${script} @ONLY)
  list(APPEND CPACK_DEBIAN_DKMS_PACKAGE_CONTROL_EXTRA "${PROJECT_BINARY_DIR}/package/dkms/${script}")
endforeach()

include(CPack)
