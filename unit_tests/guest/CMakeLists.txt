# The programs that ci/guest runs inside its x86-64 guest. They need sluice.ko and the test
# exporter, or NFS mounts, so they are not registered with ctest.
if(NOT CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64" OR SLUICE_SANITIZE)
  return()
endif()

# In a program that links this library, the `cuda` space is the test exporter's memory.
add_library(sluice_peer_gpu OBJECT kmod/exporter.cpp kmod/peer_gpu.cpp)
target_include_directories(sluice_peer_gpu PUBLIC .. "${PROJECT_SOURCE_DIR}/kmod")
target_link_libraries(sluice_peer_gpu PUBLIC sluice_simulated_gpu)

# The sluice program without libhdf5 and MPI. A guest starts the program hundreds of times, and
# would spend most of each start loading the dozens of dependencies of libhdf5 and MPI.
add_library(
  sluice_lean_main OBJECT
  "${PROJECT_SOURCE_DIR}/bench/checkpoint/no_plain_hdf5.cpp" "${PROJECT_SOURCE_DIR}/bench/cli/main.cpp"
  "${PROJECT_SOURCE_DIR}/bench/ranks/no_mpi.cpp" "${PROJECT_SOURCE_DIR}/core/src/formats/hdf5/absent.cpp")
target_link_libraries(sluice_lean_main PUBLIC sluice_bench)
target_link_options(sluice_lean_main INTERFACE -Wl,--as-needed)

add_executable(sluice_in_guest "${PROJECT_SOURCE_DIR}/bench/cli/foreign_settings.cpp")
target_link_libraries(sluice_in_guest PRIVATE sluice_lean_main)

add_executable(sluice_on_peer)
target_link_libraries(sluice_on_peer PRIVATE sluice_lean_main sluice_peer_gpu)

# Both programs replace individual object files of the libraries, which a unity build lacks.
if(CMAKE_UNITY_BUILD)
  set_target_properties(sluice_in_guest sluice_on_peer PROPERTIES EXCLUDE_FROM_ALL ON)
endif()

add_executable(
  sluice_module_tests
  kmod/during_dma_test.cpp
  kmod/interface_test.cpp
  kmod/main.cpp
  kmod/node.cpp
  kmod/route_test.cpp
  kmod/system_call_test.cpp)
target_link_libraries(sluice_module_tests PRIVATE sluice_peer_gpu sluice_test_files)
target_compile_options(sluice_module_tests PRIVATE ${lightly_optimized})

add_executable(sluice_on_nfs nfs/job.cpp nfs/main.cpp)
target_link_libraries(sluice_on_nfs PRIVATE Sluice::sluice)
target_compile_options(sluice_on_nfs PRIVATE ${lightly_optimized})
