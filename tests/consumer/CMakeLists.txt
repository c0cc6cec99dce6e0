# A project outside seqplan that uses an installed one. scripts/release-check builds and runs it.
cmake_minimum_required(VERSION 3.22)
project(consumer LANGUAGES CXX)

find_package(seqplan REQUIRED)
add_executable(consumer main.cpp)
target_link_libraries(consumer PRIVATE seqplan::seqplan)
