# The install rules. The installed prefix is relocatable.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME sluice)
set(package_dir "${CMAKE_INSTALL_LIBDIR}/cmake/Sluice")
set(sluice_private_dir "${CMAKE_INSTALL_LIBDIR}/sluice")

set_target_properties(sluice_core PROPERTIES EXPORT_NAME core)
set_target_properties(sluice_kokkos PROPERTIES EXPORT_NAME sluice)
set_target_properties(sluice_engine_libraries PROPERTIES EXPORT_NAME dependencies)
install(TARGETS sluice_core sluice_kokkos sluice_engine_libraries EXPORT SluiceTargets
        INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(DIRECTORY core/include/sluice TYPE INCLUDE)
install(FILES LICENSE DESTINATION "${CMAKE_INSTALL_DATAROOTDIR}/doc/sluice" RENAME copyright)

get_directory_property(fmt_version DIRECTORY core DEFINITION fmt_VERSION)
string(REGEX MATCH "^[0-9]+" sluice_fmt_major "${fmt_version}")
configure_package_config_file(cmake/SluiceConfig.cmake.in package/SluiceConfig.cmake
                              INSTALL_DESTINATION "${package_dir}" PATH_VARS sluice_private_dir
                              NO_SET_AND_CHECK_MACRO)
# A project that asks for an earlier 0.x gets this version. A request for a newer one is rejected.
write_basic_package_version_file(package/SluiceConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(EXPORT SluiceTargets NAMESPACE Sluice:: DESTINATION "${package_dir}")
install(FILES "${PROJECT_BINARY_DIR}/package/SluiceConfig.cmake"
              "${PROJECT_BINARY_DIR}/package/SluiceConfigVersion.cmake" cmake/hip.cmake
              cmake/hdf5.cmake cmake/kokkos.cmake DESTINATION "${package_dir}")

# Install a copy of libcudart. The toolkit is seldom on the loader's search path, and may be missing
# on a machine to which the prefix is copied.
if(sluice_cuda_major)
  file(REAL_PATH "${CUDA_cudart_LIBRARY}" cudart)
  install(FILES "${cudart}" DESTINATION "${sluice_private_dir}" RENAME libcudart.so.${sluice_cuda_major})
endif()

if(SLUICE_BUILD_BENCH)
  if(sluice_cuda_major)
    file(RELATIVE_PATH from_programs "${CMAKE_INSTALL_FULL_BINDIR}" "${CMAKE_INSTALL_FULL_LIBDIR}/sluice")
    set_property(TARGET sluice APPEND PROPERTY INSTALL_RPATH "$ORIGIN/${from_programs}")
  endif()
  # The run path must find libraries outside the system's folders, and cuFile in the toolkit's folder.
  set_target_properties(sluice PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  # CMake leaves out folders inside the checkout, where a user with no root may keep dependencies.
  foreach(prefix IN LISTS CMAKE_PREFIX_PATH Kokkos_ROOT CUDAToolkit_LIBRARY_ROOT)
    cmake_path(IS_PREFIX PROJECT_SOURCE_DIR "${prefix}" NORMALIZE is_inside)
    if(is_inside)
      set_property(TARGET sluice APPEND PROPERTY INSTALL_RPATH "${prefix}/lib" "${prefix}/lib64")
    endif()
  endforeach()
  # Otherwise CMake pads the run path in the build with empty entries, which mean the current folder.
  set_target_properties(sluice PROPERTIES BUILD_WITH_INSTALL_RPATH ON)
  install(TARGETS sluice)

  # The sluice-report launcher looks for its Python package in ../share/sluice.
  cmake_path(SET modules_dir NORMALIZE "${CMAKE_INSTALL_BINDIR}/../share/sluice")
  install(PROGRAMS "${PROJECT_BINARY_DIR}/bin/sluice-report" TYPE BIN)
  install(DIRECTORY python/sluice_report DESTINATION "${modules_dir}"
          FILES_MATCHING PATTERN *.py PATTERN __pycache__ EXCLUDE)
endif()

# The kernel module's sources are installed only on request:
#   cmake --install BUILD --component dkms --prefix /usr
file(GLOB module_sources CONFIGURE_DEPENDS kmod/*.c kmod/*.h)
list(FILTER module_sources EXCLUDE REGEX "(\\.mod\\.c|/features\\.h)$")
install(FILES ${module_sources} kmod/dkms.conf kmod/Kbuild kmod/Makefile
        DESTINATION src/sluice-${PROJECT_VERSION} COMPONENT dkms EXCLUDE_FROM_ALL)
install(FILES kmod/LICENSE DESTINATION "${CMAKE_INSTALL_DATAROOTDIR}/doc/sluice-dkms"
        RENAME copyright COMPONENT dkms EXCLUDE_FROM_ALL)
