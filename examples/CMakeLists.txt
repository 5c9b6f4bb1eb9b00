# unit_tests/cli/test_examples.py runs these, and checks that the docs quote them as they are.
set(examples cached_graph cached_rows compressed_arrays converted_arrays ghost_cells heat in_stream kernel_reads many_arrays named_arrays
             save_and_load series without_kokkos)
if(sluice_mpi_launcher)
  set(MPI_CXX_SKIP_MPICXX ON)
  find_package(MPI 3 REQUIRED QUIET COMPONENTS CXX)
  set(examples_on_ranks amr_blocks heat_on_ranks particles)
  list(APPEND examples ${examples_on_ranks})
endif()

# tutorial/ is a project of its own. unit_tests/tutorial builds it against an installed Sluice.
set(tutorial tutorial/no_io tutorial/with_checkpoints tutorial/with_output)

# ci/lint joins all examples into one unit, so that clang-tidy parses Kokkos only once. Nothing
# builds this target.
if(SLUICE_JOIN_EXAMPLES)
  list(APPEND examples ${tutorial})
  list(TRANSFORM examples APPEND .cpp)
  add_library(sluice_examples OBJECT EXCLUDE_FROM_ALL ${examples})
  target_link_libraries(sluice_examples PRIVATE Sluice::sluice $<TARGET_NAME_IF_EXISTS:MPI::MPI_CXX>)
  set_target_properties(sluice_examples PROPERTIES UNITY_BUILD_UNIQUE_ID EXAMPLE)
  target_compile_definitions(sluice_examples PRIVATE main=EXAMPLE)
  target_compile_options(sluice_examples PRIVATE -Wno-return-type)
  return()
endif()
foreach(name IN LISTS examples)
  add_executable(sluice_example_${name} ${name}.cpp)
  target_link_libraries(sluice_example_${name} PRIVATE Sluice::sluice)
endforeach()
foreach(name IN LISTS examples_on_ranks)
  target_link_libraries(sluice_example_${name} PRIVATE MPI::MPI_CXX)
endforeach()
