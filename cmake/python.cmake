# Finds the build dependencies of the Python package, which pip has installed in the build's Python.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module
             OPTIONAL_COMPONENTS Development.SABIModule)

function(sluice_python_folder result module)
  execute_process(COMMAND "${Python_EXECUTABLE}" -c "import ${module}; print(end=[*${module}.__path__][0])"
                  OUTPUT_VARIABLE folder COMMAND_ERROR_IS_FATAL ANY)
  set(${result} "${folder}" PARENT_SCOPE)
endfunction()

sluice_python_folder(nanobind_ROOT nanobind)

# The CUDA runtime is linked statically, so it cannot clash with PyTorch's. It loads the driver itself.
if(SLUICE_CUDA)
  sluice_python_folder(runtime nvidia.cuda_runtime)
  sluice_python_folder(compiler nvidia.cuda_nvcc)
  set(CUDAToolkit_FOUND ON)
  set(CUDAToolkit_INCLUDE_DIRS "${runtime}/include" "${compiler}/include")
  set(CUDA_cudart_LIBRARY "${runtime}/lib/libcudart_static.a" rt)
  set(SLUICE_CUFILE_INCLUDE_DIR OFF)
endif()
