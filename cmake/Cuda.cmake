# Finds what seqplan-gpu needs. It sets SEQPLAN_HAS_CUDA, or says in one line what is missing.

# The frontend is headers only, so this one wheel serves every Python and processor.
set(frontend_version 1.23.0)
set(frontend_sha256 7bdae232a3071501012611fab14aae34dd16983205e56d3c1641317910fdd385)

function(seqplan_download_frontend folder)
  find_program(SEQPLAN_PYTHON python3)
  file(WRITE ${folder}/requirements.txt "nvidia-cudnn-frontend==${frontend_version} --hash=sha256:${frontend_sha256}\n")
  execute_process(
    COMMAND ${SEQPLAN_PYTHON} -m pip download --no-deps --require-hashes --only-binary :all: --python-version 3.11
            --platform manylinux_2_28_x86_64 --retries 1 --timeout 10 -r requirements.txt
    WORKING_DIRECTORY ${folder} OUTPUT_FILE ${folder}/pip.log ERROR_FILE ${folder}/pip.log RESULT_VARIABLE failure)
  if(NOT failure)
    file(GLOB wheel ${folder}/*.whl)
    file(ARCHIVE_EXTRACT INPUT ${wheel} DESTINATION ${folder} PATTERNS include)
  endif()
endfunction()

macro(seqplan_skip_cuda reason)
  message(STATUS "SKIPPED: seqplan-gpu and its tests, for want of ${reason}")
  return()
endmacro()

set(SEQPLAN_HAS_CUDA OFF)
if(NOT SEQPLAN_CUDA)
  message(STATUS "seqplan-gpu is left out; -DSEQPLAN_CUDA=ON builds it")
  return()
endif()

find_package(CUDAToolkit QUIET)
# 12.8 is the first to know sm_100 and sm_120.
if(NOT CUDAToolkit_FOUND OR NOT CUDAToolkit_NVCC_EXECUTABLE OR CUDAToolkit_VERSION VERSION_LESS 12.8)
  seqplan_skip_cuda("the CUDA Toolkit, 12.8 or later")
endif()

foreach(name nccl cudnn)
  string(TOUPPER ${name} upper)
  find_path(${upper}_INCLUDE_DIR ${name}.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
  find_library(${upper}_LIBRARY ${name} HINTS ${CUDAToolkit_LIBRARY_DIR})
  if(NOT ${upper}_INCLUDE_DIR OR NOT ${upper}_LIBRARY)
    seqplan_skip_cuda("${name}.h and lib${name}.so (CMAKE_PREFIX_PATH can say where they are)")
  endif()
endforeach()

set(frontend_folder ${PROJECT_BINARY_DIR}/cudnn-frontend-${frontend_version})
set(CUDNN_FRONTEND_INCLUDE_DIR ${frontend_folder}/include CACHE PATH "Holds cudnn_frontend.h")
if(NOT EXISTS ${CUDNN_FRONTEND_INCLUDE_DIR}/cudnn_frontend.h)
  seqplan_download_frontend(${frontend_folder})
endif()
if(NOT EXISTS ${CUDNN_FRONTEND_INCLUDE_DIR}/cudnn_frontend.h)
  seqplan_skip_cuda("nvidia-cudnn-frontend ${frontend_version}, which pip did not fetch (${frontend_folder}/pip.log)")
endif()

if(NOT CMAKE_CUDA_COMPILER)
  set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
endif()
if(NOT CMAKE_CUDA_ARCHITECTURES)
  set(CMAKE_CUDA_ARCHITECTURES 80-real 89-real 90-real 100-real 120)
endif()
set(CMAKE_CUDA_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})
enable_language(CUDA)
set(SEQPLAN_HAS_CUDA ON)
