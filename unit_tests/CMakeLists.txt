find_package(GTest REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(Python3 3.9 REQUIRED COMPONENTS Interpreter)
set(SLUICE_TEST_PACKAGES "${PROJECT_SOURCE_DIR}/build/python" CACHE PATH "Where ci/test puts the Python packages that Debian lacks")

add_library(sluice_test_files STATIC support/files.cpp support/process_limits.cpp support/spaces.cpp)
target_include_directories(sluice_test_files PUBLIC .)
target_link_libraries(sluice_test_files PUBLIC sluice_internal GTest::gtest)

# The library has no hooks for tests. Instead, the linker redirects the library's calls of `symbol`
# to a wrapper in `target`. The macro `name` gives the symbol to `target`'s sources.
function(sluice_intercept target name symbol source)
  target_compile_definitions(${target} PRIVATE ${name}="${symbol}")
  target_link_options(${target} INTERFACE -Wl,--wrap=${symbol} -Wl,--undefined=__wrap_${symbol})
  # The linker cannot redirect a call within one object file, so `source` stays out of unity builds.
  set_source_files_properties("${PROJECT_SOURCE_DIR}/${source}" TARGET_DIRECTORY sluice_core
                              PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endfunction()

add_library(sluice_faulty_controller STATIC support/faulty_controller.cpp)
target_include_directories(sluice_faulty_controller PUBLIC .)
target_link_libraries(sluice_faulty_controller PUBLIC sluice_internal)

add_library(sluice_simulated_gpu STATIC support/simulated_gpu.cpp)
target_include_directories(sluice_simulated_gpu PUBLIC .)
target_link_libraries(sluice_simulated_gpu PUBLIC sluice_internal)
sluice_intercept(sluice_simulated_gpu SLUICE_BUILT_IN_RUNTIME
                 _ZN6sluice6detail16built_in_runtimeENS_7BackendE backends/backends.cpp)

# The main function of the library's tests. It can simulate a GPU, and inject faults into system calls.
add_library(sluice_test_main STATIC support/main.cpp support/system_faults.cpp)
target_link_libraries(sluice_test_main PUBLIC sluice_simulated_gpu sluice_test_files)
foreach(call pread pwrite io_uring_submit_and_wait fsync fdatasync fstatfs fgetxattr open flock fcntl
        statx)
  target_link_options(sluice_test_main INTERFACE -Wl,--wrap=${call} -Wl,--undefined=__wrap_${call})
endforeach()
# Tests spend their run time in the library, and compile several times faster at -O1.
set(lightly_optimized $<$<NOT:$<CONFIG:Debug>>:-O1>)

add_executable(
  sluice_array_tests
  arrays/array_test.cpp
  arrays/checkpoint_test.cpp
  arrays/compression_test.cpp
  arrays/damage_test.cpp
  arrays/deflate_test.cpp
  arrays/distribution_test.cpp
  arrays/folder_test.cpp
  arrays/format_test.cpp
  arrays/order_test.cpp
  arrays/pipeline_test.cpp
  arrays/series_test.cpp
  arrays/stage_test.cpp
  soak/array_soak_test.cpp)
find_package(ZLIB REQUIRED)
target_link_libraries(sluice_array_tests PRIVATE sluice_test_main ZLIB::ZLIB)
if(TARGET sluice_hdf5)
  target_sources(sluice_array_tests PRIVATE arrays/libhdf5_test.cpp)
  target_link_libraries(sluice_array_tests PRIVATE sluice_hdf5)
endif()
target_compile_options(sluice_array_tests PRIVATE ${lightly_optimized})
# The soak test's fault injection and the simulated ranks include headers from bench/.
target_include_directories(sluice_array_tests PRIVATE ../bench)
target_compile_definitions(sluice_array_tests PRIVATE "SLUICE_VERSION_1_FILES=\"${CMAKE_CURRENT_SOURCE_DIR}/arrays/version_1\"")

add_executable(
  sluice_tests
  bench/doctor_test.cpp
  bench/measuring_test.cpp
  bench/pipeline_test.cpp
  bench/workload_test.cpp
  cache/coalesced_group_test.cpp
  cache/protocol_test.cpp
  core/batch_test.cpp
  core/cancel_test.cpp
  core/changing_file_test.cpp
  core/disturbance_test.cpp
  core/durability_test.cpp
  core/enqueue_test.cpp
  core/fault_test.cpp
  core/file_system_test.cpp
  core/fork_test.cpp
  core/hipfile_test.cpp
  core/limits_test.cpp
  core/planner_test.cpp
  core/read_test.cpp
  core/registration_test.cpp
  core/replacement_test.cpp
  core/request_test.cpp
  core/resources_test.cpp
  core/restricted_test.cpp
  core/segments_test.cpp
  core/shape_test.cpp
  core/simulated_test.cpp
  core/slow_disk_test.cpp
  core/storage_test.cpp
  core/stripe_label_test.cpp
  core/striped_test.cpp
  core/write_test.cpp
  fuzz/controller_fuzz.cpp
  fuzz/text_fuzz.cpp
  nvme/controller_test.cpp
  nvme/drive_models_test.cpp
  nvme/edge_test.cpp
  nvme/engine_test.cpp
  nvme/peer_test.cpp
  nvme/team_test.cpp
  soak/fault_scenarios.cpp
  soak/soak_test.cpp)
target_link_libraries(sluice_tests PRIVATE sluice_test_main sluice_faulty_controller sluice_bench nlohmann_json::nlohmann_json)
target_compile_options(sluice_tests PRIVATE ${lightly_optimized})

add_library(sluice_mock_hipfile SHARED support/mock_hipfile.cpp)
set_target_properties(sluice_mock_hipfile PROPERTIES OUTPUT_NAME hipfile SOVERSION 0)
add_dependencies(sluice_tests sluice_mock_hipfile)
target_compile_definitions(sluice_tests PRIVATE "SLUICE_MOCK_HIPFILE=\"$<TARGET_FILE:sluice_mock_hipfile>\"")

# These tests need NVIDIA's real runtime, and not the simulated one.
find_package(CUDAToolkit 12 QUIET)
if(SLUICE_CUDA AND CUDAToolkit_FOUND AND NOT SLUICE_HIP_ON_NVIDIA)
  add_executable(sluice_cuda_tests cuda/program_test.cpp)
  target_link_libraries(sluice_cuda_tests PRIVATE sluice_test_files sluice_internal CUDA::cudart)
endif()

add_library(sluice_kernel_faults STATIC kokkos/kernel_faults.cpp)
target_link_libraries(sluice_kernel_faults PUBLIC sluice_test_files sluice_faulty_controller)
sluice_intercept(sluice_kernel_faults SLUICE_MAKE_TRANSPORT
                 _ZN6sluice6detail4nvme18software_transportENS1_16SoftwareSettingsE
                 core/src/nvme/software/software_controller.cpp)

add_executable(sluice_view_tests kokkos/main.cpp kokkos/array_view_test.cpp kokkos/cache_test.cpp kokkos/container_test.cpp kokkos/export_test.cpp kokkos/kernel_test.cpp kokkos/strided_test.cpp kokkos/tile_ring_test.cpp kokkos/trace_test.cpp kokkos/view_test.cpp)
target_link_libraries(sluice_view_tests PRIVATE sluice_kernel_faults Sluice::sluice)

add_executable(sluice_copy_array arrays/copy_array.cpp)
target_link_libraries(sluice_copy_array PRIVATE sluice_test_files sluice_simulated_gpu)

add_executable(sluice_write_series series/write_series.cpp)
target_include_directories(sluice_write_series PRIVATE ../bench)
target_link_libraries(sluice_write_series PRIVATE Sluice::core)

add_library(sluice_finalize_tool MODULE cli/finalize_tool.cpp)
set_target_properties(sluice_finalize_tool PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")

add_subdirectory(guest)

function(sluice_add_test label name)
  add_test(NAME ${label}.${name} COMMAND ${ARGN})
  set_tests_properties(${label}.${name} PROPERTIES LABELS ${label} SKIP_RETURN_CODE 77)
  # Kokkos's OpenMP threads spin by default, and starve the tests that run in parallel.
  set_tests_properties(${label}.${name} PROPERTIES ENVIRONMENT_MODIFICATION OMP_WAIT_POLICY=set:passive)
  if(SLUICE_SANITIZE)
    # libpciaccess never frees its table of names, and is unloaded before a suppression could name it.
    set_property(TEST ${label}.${name} APPEND PROPERTY ENVIRONMENT_MODIFICATION HWLOC_PLUGINS_BLACKLIST=set:hwloc_pci)
    # Page faults in the sanitizer's shadow memory would otherwise take a quarter of the time.
    set_property(TEST ${label}.${name} APPEND PROPERTY ENVIRONMENT_MODIFICATION
                 "TSAN_OPTIONS=string_prepend:no_huge_pages_for_shadow=0:")
  endif()
endfunction()

# One process for each suite and not for each test, since a GPU runtime is slow to start.
function(sluice_add_suites_on_every_space program)
  foreach(suite IN LISTS ARGN)
    foreach(backend host cuda hip)
      sluice_add_test(${backend} ${suite} ${program} --gtest_filter=${backend}/${suite}.*)
    endforeach()
    sluice_add_test(simulated ${suite} ${program} --simulated-gpu --gtest_filter=cuda/${suite}.*)
  endforeach()
endfunction()
sluice_add_suites_on_every_space(sluice_tests Read Batch Choice Write PlainCalls Truncation Changing Rewritten Neighbours QueuedPieces Async Scattered Shaped Cancel Enqueue Held Resources Striped Measuring)
sluice_add_suites_on_every_space(sluice_array_tests Arrays ArrayPaths Converted Compressed CompressedPaths Checkpoints Distributed Output)
foreach(backend cuda hip)
  sluice_add_test(${backend} Kernels sluice_array_tests --gtest_filter=${backend}/*Kernels.*)
endforeach()
sluice_add_test(simulated Kernels sluice_array_tests --simulated-gpu --gtest_filter=cuda/*Kernels.*)
sluice_add_test(simulated Pipeline sluice_array_tests --simulated-gpu --gtest_filter=SimulatedPipeline.*)
sluice_add_test(simulated Ordering sluice_tests --simulated-gpu --gtest_filter=Simulated.*)
sluice_add_test(simulated Gates sluice_tests --simulated-gpu --gtest_filter=SimulatedGates.*)
sluice_add_test(simulated Disturbance sluice_tests --simulated-gpu --gtest_filter=SimulatedProgram.*)
sluice_add_test(simulated Doctor sluice_tests --simulated-gpu --gtest_filter=SimulatedDoctor.*)
sluice_add_test(simulated Peer sluice_tests --simulated-gpu --gtest_filter=SimulatedPeer.*)
sluice_add_test(simulated Soak sluice_tests --simulated-gpu --gtest_filter=Soak.*)
sluice_add_test(simulated ArraySoak sluice_array_tests --simulated-gpu --gtest_filter=ArraySoak.*)
if(TARGET sluice_cuda_tests)
  sluice_add_test(cuda Program sluice_cuda_tests)
endif()
sluice_add_test(host Fuzz sluice_tests --gtest_filter=*Fuzz.*)
sluice_add_test(host Damage sluice_array_tests --gtest_filter=Damage.*)
set_property(TEST simulated.ArraySoak host.Damage APPEND PROPERTY ENVIRONMENT_MODIFICATION
             "LSAN_OPTIONS=string_prepend:suppressions='${CMAKE_CURRENT_SOURCE_DIR}/arrays/libhdf5.supp':")
sluice_add_test(host Labels sluice_tests --gtest_filter=labels/*)
sluice_add_test(host Rings sluice_tests --gtest_filter=nvme/*)
sluice_add_test(host Library sluice_tests --gtest_filter=-*/*:Simulated*:Forked*:Soak.*:*Fuzz.*:LineProtocol.*)
sluice_add_test(host Formats sluice_array_tests --gtest_filter=-*/*:Simulated*:Forked*:ArraySoak.*:Damage.*)

set(kokkos_backend host)
if(Kokkos_ENABLE_CUDA)
  set(kokkos_backend cuda)
elseif(Kokkos_ENABLE_HIP)
  set(kokkos_backend hip)
endif()
sluice_add_test(${kokkos_backend} Views sluice_view_tests)
add_subdirectory(fencing)
add_subdirectory(install)
add_subdirectory(report)

# The tutorial needs an installed Sluice, as the tests in install/ do.
if(NOT SLUICE_SANITIZE AND SLUICE_INSTALL AND PROJECT_IS_TOP_LEVEL)
  sluice_add_test(
    install tutorial ${CMAKE_COMMAND} -E env "SLUICE_BUILD=${PROJECT_BINARY_DIR}"
    "CMAKE_COMMAND=${CMAKE_COMMAND}" "CMAKE_GENERATOR=${CMAKE_GENERATOR}"
    "PYTHONPATH=${CMAKE_CURRENT_SOURCE_DIR}/cli:${CMAKE_CURRENT_SOURCE_DIR}/install:${SLUICE_TEST_PACKAGES}"
    ${SLUICE_REPORT_PYTHON} -B -m unittest discover --verbose --start-directory
    "${CMAKE_CURRENT_SOURCE_DIR}/tutorial")
  set_tests_properties(install.tutorial PROPERTIES RESOURCE_LOCK install
                                                   SKIP_REGULAR_EXPRESSION "OK \\(skipped")
endif()

# Sanitizers multiply memory use, and do not follow threads across a fork.
if(NOT SLUICE_SANITIZE)
  foreach(backend host cuda hip)
    sluice_add_test(${backend} Huge sluice_tests --gtest_filter=${backend}/Huge.*)
  endforeach()
  sluice_add_test(host Forked sluice_tests --gtest_filter=Forked*)
  sluice_add_test(host ForkedArrays sluice_array_tests --gtest_filter=Forked*)
  sluice_add_test(host LineProtocol sluice_tests --gtest_filter=LineProtocol.*)
endif()
if(NOT SLUICE_SANITIZE STREQUAL "thread")
  sluice_add_test(
    host Program ${CMAKE_COMMAND} -E env SLUICE=$<TARGET_FILE:sluice>
    "PYTHONPATH=${SLUICE_TEST_PACKAGES}" ${SLUICE_REPORT_PYTHON} -B -m
    unittest discover --verbose --start-directory "${CMAKE_CURRENT_SOURCE_DIR}/cli")
endif()
if(NOT SLUICE_SANITIZE)
  if(sluice_mpi_launcher)
    sluice_add_test(
      host Ranks ${CMAKE_COMMAND} -E env SLUICE=$<TARGET_FILE:sluice>
      "SLUICE_MPIEXEC=${sluice_mpi_launcher}" "PYTHONPATH=${CMAKE_CURRENT_SOURCE_DIR}/cli:${SLUICE_TEST_PACKAGES}"
      ${SLUICE_REPORT_PYTHON} -B -m unittest discover --verbose --start-directory
      "${CMAKE_CURRENT_SOURCE_DIR}/ranks")
  else()
    sluice_add_test(host Ranks sh -c "echo 'skipped: built without MPI' && exit 77")
  endif()
endif()
