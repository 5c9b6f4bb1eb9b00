# A CUDA build of Kokkos links libcuda, so the program would not start on a machine with no driver.
# late_cuda_driver.cpp defines the few driver calls that Kokkos uses, so the linker drops libcuda.
target_sources(sluice PRIVATE kernels/late_cuda_driver.cpp)
target_include_directories(sluice SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(sluice PRIVATE ${CMAKE_DL_LIBS})
target_link_options(sluice PRIVATE -Wl,--as-needed)

# Keep the toolkit's stub of libcuda off the program's run path, where it would hide the real library.
if(CUDA_cuda_driver_LIBRARY)
  cmake_path(GET CUDA_cuda_driver_LIBRARY PARENT_PATH driver_dir)
  if(driver_dir MATCHES "/stubs$")
    list(APPEND CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES "${driver_dir}")
  endif()
endif()
