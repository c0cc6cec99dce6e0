// A vector whose first few elements need no allocation, for the short lists that a schedule has by the million.
#pragma once

// GCC cannot tell which of its two stores a small vector uses, and so sees copies run over the end of the small one.
#pragma GCC diagnostic push
#ifndef __clang__
#pragma GCC diagnostic ignored "-Warray-bounds"
#pragma GCC diagnostic ignored "-Wstringop-overflow"
#pragma GCC diagnostic ignored "-Wstringop-overread"
#endif
#include <boost/container/small_vector.hpp>
#pragma GCC diagnostic pop

namespace seqplan {

template <class Element, std::size_t few>
using SmallVector = boost::container::small_vector<Element, few>;

}  // namespace seqplan
