find_package(benchmark REQUIRED)
find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(tomlplusplus REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(nlohmann_json REQUIRED)
pkg_check_modules(SLUICE_URING REQUIRED IMPORTED_TARGET liburing)

set(build_info "${CMAKE_CURRENT_BINARY_DIR}/generated/build_info.hpp")
add_custom_target(
  sluice_build_info
  COMMAND ${CMAKE_COMMAND} "-DSOURCE=${PROJECT_SOURCE_DIR}" "-DOUTPUT=${build_info}"
          -DVERSION=${PROJECT_VERSION} -DBUILD_TYPE=$<CONFIG> -P
          "${PROJECT_SOURCE_DIR}/cmake/build_info.cmake"
  BYPRODUCTS "${build_info}"
  COMMENT "Noting the commit")

# The files that include Kokkos form a separate library, because a GPU-enabled Kokkos brings its own
# compiler.
add_library(sluice_bench_kokkos STATIC graph/traversal.cpp kernels/busy_loop.cpp kernels/kokkos_runtime.cpp
                                       kernels/row_gather.cpp kernels/scattered_reads.cpp)
target_include_directories(sluice_bench_kokkos PRIVATE .)
target_link_libraries(sluice_bench_kokkos PRIVATE Sluice::sluice sluice_internal)

# Look for Kokkos Kernels only next to the Kokkos in use. The system's Kokkos Kernels would pull in
# the system's Kokkos.
find_package(KokkosKernels QUIET NO_DEFAULT_PATH HINTS "${Kokkos_DIR}/.." ${KokkosKernels_ROOT}
             $ENV{KokkosKernels_ROOT})
message(STATUS "Sluice: Kokkos Kernels in ${KokkosKernels_DIR}")
if(KokkosKernels_FOUND)
  target_sources(sluice_bench_kokkos PRIVATE pipeline/power_iteration.cpp)
  target_link_libraries(
    sluice_bench_kokkos
    PRIVATE $<IF:$<TARGET_EXISTS:Kokkos::kokkoskernels>,Kokkos::kokkoskernels,trilinos_kokkoskernels>)
else()
  target_sources(sluice_bench_kokkos PRIVATE pipeline/no_power_iteration.cpp)
endif()

add_library(
  sluice_bench STATIC
  checkpoint/flow_field.cpp
  checkpoint/scratch_folder.cpp
  checkpoint/solver_state.cpp
  cli/bench_command.cpp
  cli/bench_output.cpp
  cli/bench_targets.cpp
  cli/bind_command.cpp
  cli/check_command.cpp
  cli/chunked_transfer.cpp
  cli/command_line.cpp
  cli/earlier_result.cpp
  cli/experiment.cpp
  cli/identify_command.cpp
  cli/inspect_command.cpp
  cli/read_command.cpp
  cli/row_filter.cpp
  cli/table_command.cpp
  cli/verify.cpp
  cli/write_command.cpp
  graph/kronecker.cpp
  harness/bench_target.cpp
  harness/distribution.cpp
  harness/inspector.cpp
  harness/interrupt.cpp
  harness/machine.cpp
  harness/page_cache.cpp
  harness/result_file.cpp
  harness/result_parser.cpp
  harness/result_reader.cpp
  harness/row.cpp
  harness/size_text.cpp
  harness/table.cpp
  pipeline/stored_matrix.cpp
  ranks/agreement.cpp
  ranks/placement.cpp
  ranks/ranks.cpp
  runner/other_load.cpp
  runner/passes.cpp
  runner/rank_sum.cpp
  runner/runner.cpp
  suites/arrays.cpp
  suites/cache.cpp
  suites/cache_control.cpp
  suites/ceiling.cpp
  suites/checkpoint.cpp
  suites/engine.cpp
  suites/graph.cpp
  suites/kernel.cpp
  suites/kernel_cases.cpp
  suites/latency.cpp
  suites/load.cpp
  suites/mapping.cpp
  suites/mixed.cpp
  suites/pipeline.cpp
  suites/plan.cpp
  suites/random.cpp
  suites/read.cpp
  suites/replay.cpp
  suites/scattered_trial.cpp
  suites/segments.cpp
  suites/workload_trial.cpp
  suites/workspace.cpp
  suites/write.cpp
  workload/checked_calls.cpp
  workload/fork_join_pool.cpp
  workload/iolog.cpp
  workload/recording.cpp
  workload/trace_reader.cpp)
# With std::regex's default limit of 100,000 states, a filter's repeats can overflow the stack.
set_source_files_properties(cli/row_filter.cpp PROPERTIES COMPILE_DEFINITIONS _GLIBCXX_REGEX_STATE_LIMIT=10000)
add_dependencies(sluice_bench sluice_build_info)
target_include_directories(sluice_bench PUBLIC . PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/generated")
target_link_libraries(
  sluice_bench
  PUBLIC sluice_internal
  PRIVATE sluice_bench_kokkos benchmark::benchmark CLI11::CLI11 tomlplusplus::tomlplusplus
          nlohmann_json::nlohmann_json PkgConfig::SLUICE_URING)

if(sluice_hdf5_version)
  target_sources(sluice_bench PRIVATE checkpoint/plain_hdf5.cpp)
  target_link_libraries(sluice_bench PRIVATE sluice_hdf5)
else()
  target_sources(sluice_bench PRIVATE checkpoint/no_plain_hdf5.cpp)
endif()

set(SLUICE_MPI AUTO CACHE STRING "Several ranks: ON, OFF, or AUTO to use MPI if found")
set(MPI_CXX_SKIP_MPICXX ON)
if(SLUICE_MPI STREQUAL "AUTO")
  find_package(MPI 3 QUIET COMPONENTS CXX)
elseif(SLUICE_MPI)
  find_package(MPI 3 REQUIRED COMPONENTS CXX)
endif()
if(SLUICE_MPI AND MPI_CXX_FOUND)
  target_sources(sluice_bench PRIVATE ranks/mpi.cpp)
  target_link_libraries(sluice_bench PRIVATE MPI::MPI_CXX)
  set(sluice_mpi_launcher "${MPIEXEC_EXECUTABLE}" PARENT_SCOPE)
  message(STATUS "Sluice: MPI ON")
else()
  target_sources(sluice_bench PRIVATE ranks/no_mpi.cpp)
  message(STATUS "Sluice: MPI OFF")
endif()

add_executable(sluice_simulated_ranks scale/simulated_ranks.cpp)
target_link_libraries(sluice_simulated_ranks PRIVATE sluice_bench CLI11::CLI11)

add_executable(sluice_first_calls checkpoint/first_calls.cpp)
target_link_libraries(sluice_first_calls PRIVATE Sluice::sluice)

add_executable(sluice cli/blas_threads.cpp cli/foreign_settings.cpp cli/main.cpp)
target_link_libraries(sluice PRIVATE sluice_bench)
if(Kokkos_ENABLE_CUDA)
  include(../cmake/late_cuda_driver.cmake)
endif()

add_subdirectory(doctor)

# These files only parse and print, and -O1 halves their compile time.
if(CMAKE_BUILD_TYPE STREQUAL "Release" AND NOT CMAKE_UNITY_BUILD)
  get_target_property(for_text sluice_bench SOURCES)
  list(FILTER for_text INCLUDE REGEX "_command|command_line|experiment|cli/bench_|result|machine|table|doctor/")
  set_source_files_properties(${for_text} PROPERTIES COMPILE_OPTIONS -O1)
endif()
add_subdirectory(report)
