cmake_minimum_required(VERSION 3.22)
project(Heat LANGUAGES CXX)

find_package(Sluice REQUIRED)  # also finds Kokkos

foreach(program no_io with_checkpoints with_output)
  add_executable(${program} ${program}.cpp)
  target_link_libraries(${program} PRIVATE Sluice::sluice)
endforeach()
