# find_package(seqplan) gives the target seqplan::seqplan. Its libraries are static, so it needs theirs too.
include(${CMAKE_CURRENT_LIST_DIR}/Dependencies.cmake)
if(SEQPLAN_MISSING)
  set(seqplan_FOUND FALSE)
  set(seqplan_NOT_FOUND_MESSAGE "${SEQPLAN_MISSING}")
  return()
endif()
include(${CMAKE_CURRENT_LIST_DIR}/seqplanTargets.cmake)
