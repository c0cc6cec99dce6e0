// Right-hand sides for CHECK(value == ...), which print both sides when they fail.
#pragma once

#include <doctest/doctest.h>

#include <ostream>
#include <string>

namespace seqplan::test {

// Within a relative tolerance. A plain Approx also allows that much absolutely, which any two short times meet.
inline doctest::Approx about(double value, double tolerance = 1e-6) {
  return doctest::Approx(value).epsilon(tolerance).scale(1e-12);
}

struct Mentions {
  std::string part;

  friend bool operator==(const std::string& text, const Mentions& wanted) {
    return text.find(wanted.part) != std::string::npos;
  }
  friend std::ostream& operator<<(std::ostream& out, const Mentions& wanted) {
    return out << "text with \"" << wanted.part << '"';
  }
};

}  // namespace seqplan::test
