seqplan_library(cuda_double double USES seqplan::cuda)
# The host code and the double call each other, so it is named twice.
seqplan_tests(device seqplan::cuda seqplan::cuda_double seqplan::cuda)

add_executable(seqplan-gpu-double)
set_target_properties(seqplan-gpu-double PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(seqplan-gpu-double PRIVATE seqplan_gpu_main seqplan::cuda seqplan::cuda_double seqplan::cuda)
add_test(NAME gpu_commands COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/commands_test.sh ${PROJECT_BINARY_DIR})
set_tests_properties(gpu_commands PROPERTIES TIMEOUT 600)

# In a folder of its own, so that nothing else finds it in place of the driver.
add_library(driver_double SHARED driver/driver.cpp)
set_target_properties(driver_double PROPERTIES OUTPUT_NAME cuda SOVERSION 1
                                               LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/driver)
seqplan_tests(plans seqplan_sdpa driver_double)
