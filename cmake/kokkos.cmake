# Finds Kokkos, for the build and for the installed package. It prefers the including project's
# Kokkos::kokkos, then Kokkos_ROOT, then the system's Kokkos. Arguments go to find_package.
macro(sluice_find_kokkos)
  if(NOT TARGET Kokkos::kokkos)
    # Otherwise Kokkos 3 warns, and forces CMAKE_CXX_EXTENSIONS into the project's cache.
    set(_sluice_extensions ${CMAKE_CXX_EXTENSIONS})
    set(CMAKE_CXX_EXTENSIONS OFF)
    # Debian's Kokkos 5.2 names two archives that it does not ship. Both components are header-only.
    # These variables are the only way past the fatal check in its generated KokkosTargets.cmake.
    set(_cmake_import_check_xcframework_for_Kokkos::kokkosalgorithms /)
    set(_cmake_import_check_xcframework_for_Kokkos::kokkossimd /)
    # Global targets let a parent project see the fixed Kokkos::kokkos too. This needs CMake 3.24.
    set(_sluice_global ${CMAKE_FIND_PACKAGE_TARGETS_GLOBAL})
    if(PROJECT_NAME STREQUAL "Sluice" AND NOT PROJECT_IS_TOP_LEVEL)
      set(CMAKE_FIND_PACKAGE_TARGETS_GLOBAL ON)
    endif()
    find_package(Kokkos ${ARGN})
    set(CMAKE_FIND_PACKAGE_TARGETS_GLOBAL ${_sluice_global})
    set(CMAKE_CXX_EXTENSIONS ${_sluice_extensions})
    _sluice_drop_if_missing(Kokkos::kokkosalgorithms)
    _sluice_drop_if_missing(Kokkos::kokkossimd)
  endif()
  _sluice_mend_kokkos_includes()
endmacro()

function(_sluice_drop_if_missing part)
  if(NOT TARGET ${part})
    return()
  endif()
  get_target_property(archive ${part} IMPORTED_LOCATION_NONE)
  if(archive AND NOT EXISTS "${archive}")
    get_target_property(parts Kokkos::kokkos INTERFACE_LINK_LIBRARIES)
    list(REMOVE_ITEM parts ${part})
    set_target_properties(Kokkos::kokkos PROPERTIES INTERFACE_LINK_LIBRARIES "${parts}")
  endif()
endfunction()

# Debian 12's Kokkos::kokkos names an include directory that does not exist.
function(_sluice_mend_kokkos_includes)
  if(NOT TARGET Kokkos::kokkos OR NOT TARGET trilinos_kokkoscore OR NOT Kokkos_INCLUDE_DIRS)
    return()
  endif()
  get_target_property(includes Kokkos::kokkos INTERFACE_INCLUDE_DIRECTORIES)
  if(NOT EXISTS "${includes}/Kokkos_Core.hpp")
    set_target_properties(Kokkos::kokkos PROPERTIES INTERFACE_INCLUDE_DIRECTORIES
                                                    "${Kokkos_INCLUDE_DIRS}")
  endif()
endfunction()
