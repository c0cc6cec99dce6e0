#include "backend/result.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "model/base/text.hpp"

namespace seqplan {

void RunResult::set_times(std::vector<Seconds> all) {
  times = std::move(all);
  time = median(times);
}

void RunResult::add_tallies(const std::array<Tally, 2>& of_a_rank) {
  for (std::size_t pass = 0; pass < passes.size(); ++pass) passes.at(pass).add(of_a_rank.at(pass));
}

void RunResult::add_error(Role role, double error, Count missing_vectors, Count non_finite_vectors) {
  const auto fail = [&](const std::string& why) { failures.push_back(fmt::format("{} {}", name_of(role), why)); };
  if (missing_vectors > 0) {
    fail(fmt::format("has {} that no rank returns.", counted(missing_vectors, "vector")));
  } else if (non_finite_vectors > 0) {
    fail(fmt::format("has NaN or infinity in {}.", counted(non_finite_vectors, "vector")));
  } else if (error > tolerance) {
    fail(fmt::format("has an error of {:.3g}, above the tolerance of {:.3g}.", error, tolerance));
  }
  errors.emplace(key_of(role), error);
  ok = failures.empty();
}

std::string key_of(Role role) { return lower_case(name_of(role)); }

Seconds median(std::vector<Seconds> times) {
  std::ranges::sort(times);
  return (times.at((times.size() - 1) / 2) + times.at(times.size() / 2)) / 2;
}

}  // namespace seqplan
