#include "sim/step/ledger.hpp"

#include <algorithm>
#include <array>
#include <cmath>

namespace seqplan {
namespace {

constexpr std::size_t usual_lines = 24;

// Names are literals, so equal ones mostly have the same address.
bool same_name(std::string_view a, std::string_view b) {
  return a.size() == b.size() && (a.data() == b.data() || a == b);
}

}  // namespace

std::string_view name_of(Axis axis) {
  constexpr std::array<std::string_view, 6> names{"none", "tp", "cp", "ep", "dp", "pp"};
  return names.at(static_cast<std::size_t>(axis));
}

void Ledger::include(const Expense& expense, double times) {
  if (times == 0 || (expense.time == Seconds() && expense.hidden == Seconds())) return;
  expenses_.reserve(usual_lines);
  auto line = std::ranges::find_if(expenses_, [&](const Expense& each) {
    return same_name(each.component, expense.component) && each.axis == expense.axis &&
           each.activity == expense.activity;
  });
  if (line == expenses_.end()) line = expenses_.insert(line, {expense.component, expense.axis, expense.activity});
  line->time += expense.time * times;
  line->hidden += expense.hidden * times;
  line->sent_bytes += expense.sent_bytes * times;
  line->matrix_flops += expense.matrix_flops * times;
}

void Ledger::include(const PathPart& part, double times) {
  if (times == 0 || part.time == Seconds()) return;
  path_.reserve(usual_lines);
  auto line = std::ranges::find_if(
      path_, [&](const PathPart& each) { return same_name(each.name, part.name) && each.pass == part.pass; });
  if (line == path_.end()) line = path_.insert(line, {part.name, part.pass, part.resource, part.basis});
  line->time += part.time * times;
  line->operations += times == 1 ? part.operations : std::llround(real(part.operations) * times);
}

void Ledger::add(const Expense& expense) {
  include(expense, 1);
  const Resource resource = expense.activity == Activity::communication ? Resource::communication : Resource::compute;
  include(PathPart{expense.component, {}, resource, expense.basis, 1, expense.time}, 1);
}

void Ledger::add(const Ledger& part, double times) {
  for (const Expense& expense : part.expenses_) include(expense, times);
  for (const PathPart& line : part.path_) include(line, times);
  on_links_ += part.on_links_ * times;
}

void Ledger::add(std::string_view component, Axis axis, const Traffic& traffic, Cover cover) {
  on_links_ += traffic.time;
  const Seconds hidden = std::clamp(cover.time * (1 + cover.slowdown), Seconds(), traffic.time);
  add({component, axis, Activity::communication, traffic.time - hidden, hidden, traffic.sent_bytes, {}, traffic.basis});
  add({"slowdown beside exchanges", axis, Activity::compute, hidden * (cover.slowdown / (1 + cover.slowdown))});
}

void Ledger::add_attention(const Breakdown& time, const std::vector<PathPart>& path, Bytes sent) {
  include({"attention", Axis::none, Activity::compute, time.compute}, 1);
  include({"attention exchanges", Axis::cp, Activity::communication, time.exposed, time.hidden, real(sent.value())}, 1);
  include({"waiting for peers", Axis::cp, Activity::idle, time.idle}, 1);
  for (const PathPart& part : path) include(part, 1);
  on_links_ += time.on_links;
}

void Ledger::wait_for_host(Seconds host) {
  const Seconds waiting = std::max(Seconds(), host - time());
  include({"host calls", Axis::none, Activity::idle, waiting}, 1);
  include(PathPart{"host calls", {}, Resource::host, Basis::host, 1, waiting}, 1);
}

Breakdown Ledger::breakdown() const {
  Breakdown sum{.on_links = on_links_};
  for (const Expense& expense : expenses_) {
    sum.time += expense.time;
    sum.hidden += expense.hidden;
    if (expense.activity == Activity::compute) sum.compute += expense.time;
    if (expense.activity == Activity::communication) sum.exposed += expense.time;
    if (expense.activity == Activity::idle) sum.idle += expense.time;
  }
  // The rest ran while the GPU waited for the host.
  sum.hidden = std::min(sum.hidden, sum.compute);
  return sum;
}

}  // namespace seqplan
