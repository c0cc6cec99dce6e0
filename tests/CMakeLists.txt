find_path(DOCTEST_INCLUDE_DIR doctest/doctest.h REQUIRED)
find_package(rapidcheck REQUIRED)

add_library(seqplan_test_main STATIC main.cpp)
target_include_directories(seqplan_test_main SYSTEM PUBLIC ${DOCTEST_INCLUDE_DIR})
target_compile_definitions(seqplan_test_main PUBLIC SEQPLAN_SOURCE_DIR="${PROJECT_SOURCE_DIR}" DOCTEST_CONFIG_SUPER_FAST_ASSERTS)

# seqplan_tests(NAME FOLDER libraries...) makes one program of the tests in FOLDER.
function(seqplan_tests name folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  if(NOT sources)
    return()
  endif()
  add_executable(test_${name} ${sources})
  set_target_properties(test_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  target_link_libraries(test_${name} PRIVATE seqplan_test_main ${ARGN})
  # The libraries do the work, and optimising the assertions only slows the build.
  target_compile_options(test_${name} PRIVATE -O0)
  add_test(NAME ${name} COMMAND test_${name})
endfunction()

seqplan_library(test_support support USES seqplan::strategy)

seqplan_tests(check model/check seqplan::check seqplan::test_support)
seqplan_tests(backend backend seqplan::backend seqplan::test_support)
