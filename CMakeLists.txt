cmake_minimum_required(VERSION 3.22)
project(seqplan VERSION 0.1.0 LANGUAGES CXX)

option(SEQPLAN_TESTS "Build the tests and benchmarks" OFF)
option(SEQPLAN_CUDA "Build seqplan-gpu, if CUDA, NCCL and cuDNN are found" ON)
option(SEQPLAN_WERROR "Treat warnings as errors" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

include(cmake/Toolchain.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Cuda.cmake)
include(cmake/Library.cmake)
include(cmake/Embed.cmake)

add_subdirectory(model)
add_subdirectory(sim)
add_subdirectory(backend)
add_subdirectory(calibration)
add_subdirectory(cli)

if(SEQPLAN_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
