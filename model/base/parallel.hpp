// Spreads independent pieces of work over the cores.
#pragma once

#include <cstddef>
#include <functional>

namespace seqplan {

// A job on a cluster's login or batch node may be allowed far fewer than the machine has.
std::size_t usable_cores();

// Calls work(index) once for each index below `count`. After an exception it starts no more, and passes on that of the
// lowest index once all threads have ended. Inside another such loop it uses no further threads.
void for_each_in_parallel(std::size_t count, const std::function<void(std::size_t)>& work);

}  // namespace seqplan
