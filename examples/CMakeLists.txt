# unit_tests/cli/test_examples.py runs these, and checks that the docs quote them as they are.
set(examples ghost_cells heat in_stream kernel_reads many_arrays named_arrays save_and_load)
if(sluice_mpi_launcher)
  set(MPI_CXX_SKIP_MPICXX ON)
  find_package(MPI 3 REQUIRED QUIET COMPONENTS CXX)
  list(APPEND examples heat_on_ranks)
endif()
foreach(name IN LISTS examples)
  add_executable(sluice_example_${name} ${name}.cpp)
  target_link_libraries(sluice_example_${name} PRIVATE Sluice::sluice)
  # The linter then finds this folder's settings, which it would not from a generated file.
  set_target_properties(sluice_example_${name} PROPERTIES UNITY_BUILD OFF)
  # They are only ever run on small inputs.
  target_compile_options(sluice_example_${name} PRIVATE -O1)
endforeach()
if(sluice_mpi_launcher)
  target_link_libraries(sluice_example_heat_on_ranks PRIVATE MPI::MPI_CXX)
endif()
