find_package(nanobind CONFIG REQUIRED)
if(NOT TARGET fmt::fmt)
  find_package(fmt REQUIRED)
endif()

nanobind_add_module(_native STABLE_ABI NB_SUPPRESS_WARNINGS native/arrays.cpp native/dlpack.cpp
                    native/module.cpp native/request.cpp native/storage.cpp)
target_link_libraries(_native PRIVATE sluice_internal)
target_compile_definitions(_native PRIVATE SLUICE_VERSION="${PROJECT_VERSION}")
# Another module of the process may have its own Sluice, or its own CUDA runtime.
target_link_options(_native PRIVATE -Wl,--exclude-libs,ALL)
set_target_properties(_native PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)

if(SKBUILD)
  install(TARGETS _native DESTINATION sluice)
  # pip puts its own Python in the place of this one.
  set(SLUICE_REPORT_PYTHON python)
  configure_file(../bench/report/launcher.py sluice-report @ONLY)
  install(PROGRAMS "${CMAKE_CURRENT_BINARY_DIR}/sluice-report" DESTINATION "${SKBUILD_SCRIPTS_DIR}")
endif()
