# Backends are host code that calls a vendor's runtime. Only kernels.cmake uses a device compiler.
target_sources(sluice_engine PRIVATE backends.cpp host/host_runtime.cpp cuda/cufile_log.cpp
                                   hip/hipfile_library.cpp vendor_library.cpp)
target_link_libraries(sluice_engine_libraries INTERFACE ${CMAKE_DL_LIBS})
target_include_directories(sluice_engine PRIVATE .)

# Sets with_<name> from the option SLUICE_<name> (ON, OFF or AUTO) and from `found`, which says
# whether the backend's runtime was found.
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

# Prints the commands that add cuFile to this build. Many CUDA installations leave cuFile out.
function(sluice_explain_missing_cufile)
  set(target "${PROJECT_BINARY_DIR}/cufile")
  if(CUDAToolkit_VERSION_MAJOR EQUAL 12)
    set(wheel nvidia-cufile-cu12)
    set(folder "${target}/nvidia/cufile")
  else()
    set(wheel nvidia-cufile)
    set(folder "${target}/nvidia/cu${CUDAToolkit_VERSION_MAJOR}")
  endif()
  message(STATUS "Sluice: this CUDA toolkit has no cufile.h, so the path `cufile` is left out.\n"
                 "   The other paths do not need cuFile. To add it from NVIDIA's package on PyPI:\n"
                 "     python3 -m pip install --no-deps --target \"${target}\" ${wheel}\n"
                 "     cmake \"-DSLUICE_CUFILE_INCLUDE_DIR=${folder}/include\" \"${CMAKE_BINARY_DIR}\"\n"
                 "   Then build again, and run programs with this folder in LD_LIBRARY_PATH:\n"
                 "     ${folder}/lib\n"
                 "   -DSLUICE_CUFILE_INCLUDE_DIR=OFF turns this message off.")
endfunction()

if(SLUICE_CUDA AND NOT SLUICE_PYTHON)
  find_package(CUDAToolkit 12 QUIET)
endif()
sluice_choose_backend(CUDA "${CUDAToolkit_FOUND}")
if(with_CUDA)
  target_sources(sluice_engine PRIVATE cuda/cuda_runtime.cpp)
  # cudart is linked by its path, since CUDA::cudart is not visible where sluice_engine is defined.
  target_link_libraries(sluice_engine_libraries INTERFACE "$<BUILD_INTERFACE:${CUDA_cudart_LIBRARY}>")
  set(sluice_cuda_major ${CUDAToolkit_VERSION_MAJOR} PARENT_SCOPE)
  target_include_directories(sluice_engine SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
  find_path(SLUICE_CUFILE_INCLUDE_DIR cufile.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
  if(SLUICE_CUFILE_INCLUDE_DIR)
    message(STATUS "Sluice: cufile.h in ${SLUICE_CUFILE_INCLUDE_DIR}")
    target_sources(sluice_engine PRIVATE cuda/cufile_library.cpp)
    target_include_directories(sluice_engine SYSTEM PRIVATE "${SLUICE_CUFILE_INCLUDE_DIR}")
    target_compile_definitions(sluice_engine PRIVATE SLUICE_WITH_CUFILE)
  elseif(SLUICE_CUFILE_INCLUDE_DIR MATCHES "NOTFOUND$")
    sluice_explain_missing_cufile()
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

# CUDA's and HIP's headers define the same names, so these files cannot share a unity build.
set_source_files_properties(cuda/cuda_runtime.cpp cuda/cufile_library.cpp hip/hip_runtime.cpp
                            TARGET_DIRECTORY sluice_engine PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

include(kernels.cmake)
target_sources(sluice_core PRIVATE $<TARGET_OBJECTS:sluice_kernel_images>)
