# The programs that ci/guest runs inside its x86-64 guest. They need sluice.ko and the test
# exporter, so ctest does not know them.
if(NOT CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64" OR SLUICE_SANITIZE)
  return()
endif()

# Linking this makes the test exporter's memory the `cuda` space.
add_library(sluice_peer_gpu OBJECT kmod/exporter.cpp kmod/peer_gpu.cpp)
target_include_directories(sluice_peer_gpu PUBLIC .. "${PROJECT_SOURCE_DIR}/kmod")
target_link_libraries(sluice_peer_gpu PUBLIC sluice_simulated_gpu)

add_executable(sluice_on_peer "${PROJECT_SOURCE_DIR}/bench/cli/main.cpp")
target_link_libraries(sluice_on_peer PRIVATE sluice_peer_gpu sluice_bench)

add_executable(
  sluice_module_tests
  kmod/during_dma_test.cpp
  kmod/interface_test.cpp
  kmod/main.cpp
  kmod/node.cpp
  kmod/route_test.cpp
  kmod/system_call_test.cpp)
target_link_libraries(sluice_module_tests PRIVATE sluice_peer_gpu sluice_test_files)
target_compile_options(sluice_module_tests PRIVATE -O1)
