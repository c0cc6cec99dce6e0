#include "backend/executor.hpp"

#include <fmt/format.h>

#include "model/base/overloaded.hpp"

namespace seqplan {
namespace {

// Runs `step`, and puts where() before the message of whatever it throws.
template <class Where, class Step>
void naming_failures(Where where, Step step) {
  try {
    step();
  } catch (const std::bad_alloc&) {
    throw ExecutionError(where() + ": out of memory");
  } catch (const std::exception& error) {
    throw ExecutionError(where() + ": " + error.what());
  }
}

auto stage(const Program& program, std::string_view name) {
  return [&program, name] { return fmt::format("rank {}, {}", program.rank, name); };
}

void require_in_memory(const Program& program, const View& view) {
  const auto inside = [](Range some, Range all) { return all.begin <= some.begin && some.end <= all.end; };
  if (view.buffer < 0 || view.buffer >= std::ssize(program.buffers)) throw std::out_of_range("a view has no buffer");
  const View whole = program.whole(view.buffer);
  if (!inside(view.rows, whole.rows) || !inside(view.heads, whole.heads)) {
    throw std::out_of_range("a view reaches outside its buffer");
  }
  if (program.bytes(whole) > program.slots.at(program.buffer(view).slot).size) {
    throw std::out_of_range("a buffer is larger than its slot");
  }
}

}  // namespace

Executor::Executor(Device& device, const Program& program, const Mask& mask, std::uint64_t seed)
    : device_(device), program_(program), lowered_(program.operations.size()) {
  naming_failures(stage(program, "while allocating"), [&] { device.allocate(program); });
  naming_failures(stage(program, "while placing its inputs and outputs"), [&] {
    for (const View& view : program.outputs) require_in_memory(program, view);
    for (const View& view : program.inputs) {
      require_in_memory(program, view);
      device.randomise(view, seed);
    }
  });
  for (int index = 0; index < std::ssize(lowered_); ++index) {
    const auto lower = [&] {
      const Action& action = program.operations[index].action;
      for (const Access& access : accesses_of(action)) require_in_memory(program, access.view);
      Lowered& lowered = lowered_[index];
      if (const auto* op = std::get_if<Attend>(&action)) lowered.tiles = program.tiles(mask, op->q, op->k);
      if (const auto* op = std::get_if<AttendBackward>(&action)) lowered.tiles = program.tiles(mask, op->q, op->k);
      if (const auto* op = std::get_if<Copy>(&action)) lowered.copy = map_copy(program, *op);
    };
    naming_failures([&] { return program.describe(index); }, lower);
  }
}

void Executor::warm_up() {
  for (int index = 0; index < std::ssize(lowered_); ++index) {
    if (std::holds_alternative<Exchange>(program_.operations[index].action)) continue;
    naming_failures([&] { return program_.describe(index); }, [&] { issue(index); });
  }
  naming_failures(stage(program_, "while trying its kernels"), [&] { device_.finish(); });
}

Execution Executor::run() {
  issue_operations(0, program_.first_timed);
  drain();
  naming_failures(stage(program_, "at the barrier before timing"), [&] { device_.barrier(); });
  Execution execution{.start = std::chrono::steady_clock::now()};
  execution.tallies = issue_operations(program_.first_timed, static_cast<int>(lowered_.size()));
  execution.issued = std::chrono::steady_clock::now();
  drain();
  execution.end = std::chrono::steady_clock::now();
  return execution;
}

std::vector<Span> Executor::trace() {
  device_.time_operations(true);
  run();
  device_.time_operations(false);
  std::vector<Span> spans;
  for (int index = program_.first_timed; index < std::ssize(lowered_); ++index) spans.push_back(device_.span_of(index));
  return spans;
}

Tally Executor::issue(int index) {
  const Operation& operation = program_.operations[index];
  const Lowered& lowered = lowered_[index];
  Tally tally;
  device_.begin(index, operation.stream);
  std::visit(Overloaded{[&](const Attend& op) { tally.pairs = device_.attend(op, lowered.tiles); },
                        [&](const AttendBackward& op) { tally.pairs = device_.attend_backward(op, lowered.tiles); },
                        [&](const Merge& op) { device_.merge(op); }, [&](const Combine& op) { device_.combine(op); },
                        [&](const Accumulate& op) { device_.accumulate(op); },
                        [&](const Copy&) { device_.copy(lowered.copy); },
                        [&](const Exchange& op) { tally = device_.exchange(op, operation.stream); }},
             operation.action);
  device_.record(index, operation.stream);
  return tally;
}

std::array<Tally, 2> Executor::issue_operations(int begin, int end) {
  std::array<Tally, 2> tallies;
  for (int index = begin; index < end; ++index) {
    const Operation& operation = program_.operations.at(index);
    const auto wait_and_issue = [&] {
      for (const int earlier : operation.waits) device_.wait(earlier, operation.stream);
      const Tally more = issue(index);
      Tally& tally = tallies.at(static_cast<std::size_t>(operation.pass));
      tally = {tally.sent + more.sent, tally.received + more.received, tally.pairs + more.pairs};
    };
    naming_failures([&] { return program_.describe(index); }, wait_and_issue);
  }
  return tallies;
}

void Executor::drain() {
  naming_failures(stage(program_, "while its streams drain"), [&] { device_.finish(); });
}

}  // namespace seqplan
