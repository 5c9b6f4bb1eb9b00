# Compiles core/src/kernels for each architecture that the GPU compilers at hand know, and embeds the
# images in the target sluice_kernel_images. On a GPU that has no image, the CPU does the work.
set(SLUICE_CUDA_ARCHITECTURES sm_70 sm_80 sm_90 sm_100 sm_120 compute_75 CACHE STRING
    "NVIDIA GPUs that get kernels: sm_N0 for a major version, and compute_75 for all others")
set(SLUICE_HIP_ARCHITECTURES gfx90a gfx942 gfx950 gfx1030 gfx1100 CACHE STRING "AMD GPUs that get kernels")

set(kernel_folder "${PROJECT_SOURCE_DIR}/core/src/kernels")
file(GLOB kernel_sources CONFIGURE_DEPENDS "${kernel_folder}/*")
set(architectures "")
set(images "")

# The rest of the arguments are a compiler's command, which takes a source and then -o FILE.
function(sluice_add_kernel_image architecture)
  set(image "${CMAKE_CURRENT_BINARY_DIR}/kernels.${architecture}")
  string(MD5 command "${ARGN}")
  if(NOT DEFINED sluice_compiles_${command})
    file(WRITE "${image}.cu" "static_assert(__cplusplus >= 202002);\n")
    execute_process(COMMAND ${ARGN} "${image}.cu" -o "${image}.trial" RESULT_VARIABLE status OUTPUT_QUIET ERROR_QUIET)
    string(COMPARE EQUAL "${status}" 0 compiles)
    set(sluice_compiles_${command} ${compiles} CACHE INTERNAL "")
  endif()
  if(sluice_compiles_${command})
    add_custom_command(OUTPUT "${image}" DEPENDS ${kernel_sources} VERBATIM
                       COMMAND ${ARGN} "-I${kernel_folder}/.." "${kernel_folder}/entry_points.cu" -o "${image}")
    set(architectures ${architectures} ${architecture} PARENT_SCOPE)
    set(images ${images} "${image}" PARENT_SCOPE)
  endif()
endfunction()

if(with_CUDA AND NOT SLUICE_HIP_ON_NVIDIA)
  foreach(architecture IN LISTS SLUICE_CUDA_ARCHITECTURES)
    if(SLUICE_PYTHON)
      set(compiler "${Python_EXECUTABLE}" "${CMAKE_CURRENT_LIST_DIR}/cuda/nvrtc_compile.py" -default-device)
    elseif(architecture MATCHES "^sm_")
      set(compiler "${CUDAToolkit_NVCC_EXECUTABLE}" -cubin -allow-unsupported-compiler -Wno-deprecated-gpu-targets)
    else()
      set(compiler "${CUDAToolkit_NVCC_EXECUTABLE}" -ptx -allow-unsupported-compiler)
    endif()
    sluice_add_kernel_image(${architecture} ${compiler} -arch=${architecture} -std=c++20 -fmad=false)
  endforeach()
endif()

if(with_HIP AND NOT SLUICE_HIP_ON_NVIDIA)
  find_program(SLUICE_HIP_COMPILER NAMES amdclang++ clang++ NAMES_PER_DIR
               HINTS "${SLUICE_HIP_INCLUDE_DIR}/.." PATH_SUFFIXES llvm/bin bin)
  foreach(architecture IN LISTS SLUICE_HIP_ARCHITECTURES)
    sluice_add_kernel_image(${architecture} "${SLUICE_HIP_COMPILER}" -x hip --offload-arch=${architecture} -std=c++20 -O3
                            -ffp-contract=off -nogpuinc -nogpulib --cuda-device-only --no-gpu-bundle-output)
  endforeach()
endif()

if(with_CUDA OR with_HIP)
  list(JOIN architectures " " named)
  message(STATUS "Sluice: kernels for [${named}]")
endif()
if((with_CUDA OR with_HIP) AND NOT architectures AND NOT SLUICE_HIP_ON_NVIDIA)
  message(WARNING "No compiler could build Sluice's kernels, so the CPU will do their work. They "
                  "need nvcc, or for AMD a Clang with lld (SLUICE_HIP_COMPILER).")
endif()

set(embedded "")
set(listed "")
foreach(architecture image IN ZIP_LISTS architectures images)
  string(APPEND embedded "SLUICE_EMBED(sluice_kernels_${architecture}, \"${image}\")\n")
  string(APPEND listed "{\"${architecture}\", &sluice_kernels_${architecture}}, ")
endforeach()
list(LENGTH images count)
configure_file(kernel_images.cpp.in kernel_images.cpp @ONLY)
add_library(sluice_kernel_images OBJECT "${CMAKE_CURRENT_BINARY_DIR}/kernel_images.cpp" ${images})
set_source_files_properties("${CMAKE_CURRENT_BINARY_DIR}/kernel_images.cpp" PROPERTIES OBJECT_DEPENDS "${images}")
set_target_properties(sluice_kernel_images PROPERTIES POSITION_INDEPENDENT_CODE ON UNITY_BUILD OFF)
target_include_directories(sluice_kernel_images PRIVATE .)
