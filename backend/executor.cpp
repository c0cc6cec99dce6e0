#include "backend/executor.hpp"

#include <fmt/format.h>

#include <algorithm>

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

void store_input(Device& device, const Program& program, const View& view, const Tensors& inputs) {
  const Buffer& buffer = program.buffer(view);
  const auto tensor = inputs.find(buffer.role);
  if (tensor == inputs.end() || tensor->second.shape.width != buffer.width) {
    throw std::invalid_argument(fmt::format("there is no input {} of width {}", name_of(buffer.role), buffer.width));
  }
  std::vector<float> values(view.cells() * program.batch * buffer.width);
  for_each_vector(program, view, [&](Count sequence, Count position, int head, Count offset) {
    std::ranges::copy(tensor->second.at(sequence, position, head), values.begin() + offset);
  });
  device.store(view, values);
}

void issue(Device& device, const Program& program, const Mask& mask, int index, Tally& tally) {
  const Operation& operation = program.operations[index];
  for (const Access& access : accesses_of(operation.action)) require_in_memory(program, access.view);
  for (const int earlier : operation.waits) device.wait(earlier, operation.stream);
  std::visit(
      Overloaded{
          [&](const Attend& op) { tally.pairs += device.attend(op, program.tiles(mask, op.q, op.k)); },
          [&](const AttendBackward& op) { tally.pairs += device.attend_backward(op, program.tiles(mask, op.q, op.k)); },
          [&](const Merge& op) { device.merge(op); }, [&](const Accumulate& op) { device.accumulate(op); },
          [&](const Copy& op) { device.copy(map_copy(program, op)); },
          [&](const Exchange& op) {
            const Tally moved = device.exchange(op, operation.stream);
            tally.sent += moved.sent;
            tally.received += moved.received;
          }},
      operation.action);
  device.record(index, operation.stream);
}

std::array<Tally, 2> run_operations(Device& device, const Program& program, const Mask& mask, int begin, int end) {
  std::array<Tally, 2> tallies;
  for (int index = begin; index < end; ++index) {
    Tally& tally = tallies.at(static_cast<std::size_t>(program.operations.at(index).pass));
    naming_failures([&] { return program.describe(index); }, [&] { issue(device, program, mask, index, tally); });
  }
  naming_failures(stage(program, "while its streams drain"), [&] { device.finish(); });
  return tallies;
}

}  // namespace

void prepare(Device& device, const Program& program, const Tensors& inputs) {
  naming_failures(stage(program, "while allocating"), [&] { device.allocate(program); });
  naming_failures(stage(program, "while placing its inputs and outputs"), [&] {
    for (const View& view : program.outputs) require_in_memory(program, view);
    for (const View& view : program.inputs) {
      require_in_memory(program, view);
      store_input(device, program, view, inputs);
    }
  });
}

Execution execute(Device& device, const Program& program, const Mask& mask) {
  run_operations(device, program, mask, 0, program.first_timed);
  naming_failures(stage(program, "at the barrier before timing"), [&] { device.barrier(); });
  Execution execution{.start = std::chrono::steady_clock::now()};
  execution.tallies =
      run_operations(device, program, mask, program.first_timed, static_cast<int>(program.operations.size()));
  execution.end = std::chrono::steady_clock::now();
  return execution;
}

}  // namespace seqplan
