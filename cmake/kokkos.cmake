# Finds Kokkos: the system's, or the one under Kokkos_ROOT.
find_package(Kokkos REQUIRED)

# Debian 12's Kokkos::kokkos names an include directory that does not exist.
get_target_property(_sluice_kokkos_includes Kokkos::kokkos INTERFACE_INCLUDE_DIRECTORIES)
if(TARGET trilinos_kokkoscore AND NOT EXISTS "${_sluice_kokkos_includes}/Kokkos_Core.hpp")
  set_target_properties(Kokkos::kokkos PROPERTIES INTERFACE_INCLUDE_DIRECTORIES
                                                  "${Kokkos_INCLUDE_DIRS}")
endif()
