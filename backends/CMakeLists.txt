# Backends are host code that calls a vendor's runtime. Only kernels.cmake uses a device compiler.
target_sources(sluice_engine PRIVATE backends.cpp host/host_runtime.cpp cuda/cufile_log.cpp
                                   hip/hipfile_library.cpp vendor_library.cpp)
target_link_libraries(sluice_engine_libraries INTERFACE ${CMAKE_DL_LIBS})
target_include_directories(sluice_engine PRIVATE .)

# Decides a backend from its ON, OFF or AUTO setting, and whether `found` is true.
function(sluice_choose_backend name found)
  set(chosen OFF)
  if(SLUICE_${name} AND found)
    set(chosen ON)
    target_compile_definitions(sluice_engine PRIVATE SLUICE_WITH_${name})
  elseif(SLUICE_${name} AND NOT SLUICE_${name} STREQUAL "AUTO")
    message(FATAL_ERROR "SLUICE_${name} is ON, but no ${name} runtime was found")
  endif()
  message(STATUS "Sluice: ${name} backend ${chosen}")
  set(with_${name} ${chosen} PARENT_SCOPE)
endfunction()

if(SLUICE_CUDA AND NOT SLUICE_PYTHON)
  find_package(CUDAToolkit 12 QUIET)
endif()
sluice_choose_backend(CUDA "${CUDAToolkit_FOUND}")
if(with_CUDA)
  target_sources(sluice_engine PRIVATE cuda/cuda_runtime.cpp)
  # By path: the target CUDA::cudart is not visible in the directory that made sluice_engine.
  target_link_libraries(sluice_engine_libraries INTERFACE "$<BUILD_INTERFACE:${CUDA_cudart_LIBRARY}>")
  set(sluice_cuda_major ${CUDAToolkit_VERSION_MAJOR} PARENT_SCOPE)
  target_include_directories(sluice_engine SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
  find_path(SLUICE_CUFILE_INCLUDE_DIR cufile.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
  message(STATUS "Sluice: cufile.h in ${SLUICE_CUFILE_INCLUDE_DIR}")
  if(SLUICE_CUFILE_INCLUDE_DIR)
    target_sources(sluice_engine PRIVATE cuda/cufile_library.cpp)
    target_include_directories(sluice_engine SYSTEM PRIVATE "${SLUICE_CUFILE_INCLUDE_DIR}")
    target_compile_definitions(sluice_engine PRIVATE SLUICE_WITH_CUFILE)
  endif()
endif()

if(SLUICE_HIP)
  include(../cmake/hip.cmake)
  sluice_find_hip()
  # HIP's NVIDIA platform is only headers, over the CUDA runtime.
  if(SLUICE_HIP_INCLUDE_DIR AND ((SLUICE_HIP_ON_NVIDIA AND with_CUDA) OR
                                 (NOT SLUICE_HIP_ON_NVIDIA AND SLUICE_HIP_LIBRARY)))
    set(hip_found ON)
  endif()
endif()
sluice_choose_backend(HIP "${hip_found}")
if(with_HIP)
  target_sources(sluice_engine PRIVATE hip/hip_runtime.cpp)
  target_include_directories(sluice_engine SYSTEM PRIVATE "${SLUICE_HIP_INCLUDE_DIR}")
endif()
if(with_HIP AND SLUICE_HIP_ON_NVIDIA)
  target_compile_definitions(sluice_engine PRIVATE __HIP_PLATFORM_NVIDIA__)
elseif(with_HIP)
  target_compile_definitions(sluice_engine PRIVATE __HIP_PLATFORM_AMD__)
  target_link_libraries(sluice_engine_libraries INTERFACE "$<BUILD_INTERFACE:${SLUICE_HIP_LIBRARY}>")
  sluice_hip_major(major)
  set(sluice_hip_major ${major} PARENT_SCOPE)
endif()

# The two vendors' headers define the same names.
set_source_files_properties(cuda/cuda_runtime.cpp cuda/cufile_library.cpp hip/hip_runtime.cpp
                            TARGET_DIRECTORY sluice_engine PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

include(kernels.cmake)
target_sources(sluice_core PRIVATE $<TARGET_OBJECTS:sluice_kernel_images>)
