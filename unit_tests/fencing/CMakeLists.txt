# In a unity build, a test must come first, to declare its mock spaces before the View API.
add_executable(sluice_fencing_tests array_test.cpp cached_array_test.cpp checkpoint_test.cpp enqueue_test.cpp orderings_test.cpp main.cpp tools_recorder.cpp)
target_link_libraries(sluice_fencing_tests PRIVATE sluice_simulated_gpu sluice_test_files sluice_bench Sluice::sluice)
target_link_options(sluice_fencing_tests PRIVATE -Wl,--wrap=_ZN6Kokkos5fenceEv)

set(orderings KernelThenWrite KernelThenRead ReadThenKernel ReadThenHost TwoInstances DroppedRequest
              KernelReaderThenHost TileThenRefill Finalize NoGlobalFence EnqueueRead
              EnqueueWrite EnqueueNoDeadlock ArrayOrder CheckpointOrder CachedArrayOrder)
foreach(ordering IN LISTS orderings)
  sluice_add_test(fencing ${ordering} sluice_fencing_tests --gtest_filter=${ordering}/*)
  if(NOT kokkos_backend STREQUAL "host")
    sluice_add_test(fencing ${ordering}.blocking sluice_fencing_tests --gtest_filter=${ordering}/*)
    set_tests_properties(fencing.${ordering}.blocking PROPERTIES ENVIRONMENT "CUDA_LAUNCH_BLOCKING=1;HIP_LAUNCH_BLOCKING=1")
  endif()
endforeach()

if(kokkos_backend STREQUAL "host")
  target_compile_options(sluice_fencing_tests PRIVATE ${lightly_optimized})
  sluice_add_test(fencing NoConcurrentManagedAccess sluice_fencing_tests --gtest_filter=NoConcurrentManagedAccess.*)
else()
  target_compile_definitions(sluice_fencing_tests PRIVATE SLUICE_GPU_KOKKOS)
endif()
