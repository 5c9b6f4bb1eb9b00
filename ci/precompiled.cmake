# For CMAKE_PROJECT_INCLUDE. Parsing the same outside headers again is a third of a build.
function(sluice_precompile_headers)
  set(everywhere <algorithm> <chrono> <filesystem> <functional> <map> <memory> <mutex> <thread>)
  target_precompile_headers(sluice_core PRIVATE ${everywhere} <fmt/format.h>)
  target_precompile_headers(sluice_bench PRIVATE ${everywhere} <fmt/format.h>)
  target_precompile_headers(sluice_tests PRIVATE ${everywhere} <fmt/format.h> <gtest/gtest.h>)
  # It has other flags.
  set_source_files_properties(core/src/formats/checksum_by_avx2.cpp TARGET_DIRECTORY sluice_core
                              PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
endfunction()
cmake_language(DEFER CALL sluice_precompile_headers)
