# unit_tests/cli/test_examples.py runs these, and checks that the docs quote them as they are.
foreach(name ghost_cells in_stream kernel_reads many_arrays read_view)
  add_executable(sluice_example_${name} ${name}.cpp)
  target_link_libraries(sluice_example_${name} PRIVATE Sluice::sluice)
  # The linter then finds this folder's settings, which it would not from a generated file.
  set_target_properties(sluice_example_${name} PROPERTIES UNITY_BUILD OFF)
endforeach()
