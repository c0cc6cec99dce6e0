#include "sim/step/ledger.hpp"

#include <algorithm>
#include <array>
#include <cmath>

namespace seqplan {

std::string_view name_of(Axis axis) {
  constexpr std::array<std::string_view, 6> names{"none", "tp", "cp", "ep", "dp", "pp"};
  return names.at(static_cast<std::size_t>(axis));
}

void Ledger::include(const Expense& expense, double times) {
  if (times == 0 || (expense.time == Seconds() && expense.hidden == Seconds())) return;
  auto line = std::ranges::find_if(expenses_, [&](const Expense& each) {
    return each.component == expense.component && each.axis == expense.axis && each.activity == expense.activity;
  });
  if (line == expenses_.end()) line = expenses_.insert(line, {expense.component, expense.axis, expense.activity});
  line->time += expense.time * times;
  line->hidden += expense.hidden * times;
  line->sent_bytes += expense.sent_bytes * times;
  line->matrix_flops += expense.matrix_flops * times;
}

void Ledger::include(const PathShare& share, double times) {
  if (times == 0 || share.time == Seconds()) return;
  auto line = std::ranges::find(path_, share.name, &PathShare::name);
  if (line == path_.end())
    line = path_.insert(line, {.name = share.name, .resource = share.resource, .basis = share.basis});
  line->time += share.time * times;
  line->operations += std::llround(real(share.operations) * times);
}

void Ledger::add(const Expense& expense) {
  include(expense, 1);
  const Resource resource = expense.activity == Activity::communication ? Resource::communication : Resource::compute;
  include({std::string(expense.component), resource, 1, expense.time, expense.basis}, 1);
}

void Ledger::add(const Ledger& part, double times) {
  for (const Expense& expense : part.expenses_) include(expense, times);
  for (const PathShare& share : part.path_) include(share, times);
  on_links_ += part.on_links_ * times;
}

void Ledger::add(std::string_view component, Axis axis, const Traffic& traffic, Cover cover) {
  on_links_ += traffic.time;
  const Seconds hidden = std::clamp(cover.time * (1 + cover.slowdown), Seconds(), traffic.time);
  add({component, axis, Activity::communication, traffic.time - hidden, hidden, traffic.sent_bytes, {}, traffic.basis});
  add({"slowdown beside exchanges", axis, Activity::compute, hidden * (cover.slowdown / (1 + cover.slowdown))});
}

void Ledger::add_attention(const Breakdown& time, const std::vector<PathShare>& path, Bytes sent) {
  include({"attention", Axis::none, Activity::compute, time.compute}, 1);
  include({"attention exchanges", Axis::cp, Activity::communication, time.exposed, time.hidden, real(sent.value())}, 1);
  include({"waiting for peers", Axis::cp, Activity::idle, time.idle}, 1);
  for (const PathShare& share : path) include(share, 1);
  on_links_ += time.on_links;
}

void Ledger::wait_for_host(Seconds host) {
  const Seconds waiting = std::max(Seconds(), host - time());
  include({"host calls", Axis::none, Activity::idle, waiting}, 1);
  include({"host calls", Resource::host, 1, waiting, Basis::host}, 1);
}

std::vector<PathShare> Ledger::critical_path() const {
  std::vector<PathShare> path = path_;
  std::ranges::stable_sort(path, std::greater<>(), &PathShare::time);
  return path;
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
