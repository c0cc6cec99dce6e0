#pragma once

#include <functional>

#include "backend/cpu/fabric.hpp"

namespace seqplan {

// Runs work(rank) on a thread for each of the fabric's ranks, and returns or throws only once all have ended.
// Its ExecutionError has the first failure, or for a deadlock a line for each blocked rank.
void run_rank_threads(ThreadFabric& fabric, const std::function<void(int rank)>& work);

}  // namespace seqplan
