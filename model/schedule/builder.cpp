#include "model/schedule/builder.hpp"

#include <algorithm>

#include "model/base/watcher.hpp"

namespace seqplan {

int width_of(Role role, const Attention& attention) {
  if (role == Role::lse) return 1;
  const bool scores = role == Role::q || role == Role::k || role == Role::dq || role == Role::dk;
  return scores ? attention.head_dim : attention.v_head_dim;
}

ProgramBuilder::ProgramBuilder(const Attention& attention, int rank, Count operations)
    : attention_(attention), program_{.rank = rank, .batch = attention.batch} {
  program_.operations.reserve(operations);
  clocks_.reserve(operations);
  uses_.reserve(2 * operations);
  program_.buffers.reserve(2 * operations);
  latest_uses_.reserve(2 * operations);
  lifetimes_.reserve(2 * operations);
}

Heads ProgramBuilder::heads(const View& view) const {
  const auto some = program_.heads(view);
  return {some.begin(), some.end()};
}

View ProgramBuilder::part(const View& view, int index, int parts) const {
  return part_of(program_.buffer(view), view, index, parts);
}

View ProgramBuilder::buffer(Role role, Dtype dtype, Heads heads, Tokens tokens, int head_groups) {
  program_.buffers.emplace_back(role, role == Role::lse ? Dtype::fp32 : dtype, width_of(role, attention_),
                                std::move(heads), std::move(tokens), head_groups);
  latest_uses_.push_back(-1);
  lifetimes_.emplace_back();
  return program_.whole(static_cast<BufferId>(program_.buffers.size() - 1));
}

View ProgramBuilder::buffer_like(const View& labels, Role role, Dtype dtype) {
  return buffer(role, dtype, heads(labels), tokens(labels));
}

void ProgramBuilder::mark_input(const View& view) {
  program_.inputs.push_back(view);
  lifetimes_[view.buffer].is_input = true;
}

void ProgramBuilder::mark_output(const View& view) {
  program_.outputs.push_back(view);
  lifetimes_[view.buffer].is_output = true;
}

void ProgramBuilder::hold(const View& view) {
  lifetimes_[view.buffer].last_use.include(stream_clocks_[index_of(Stream::compute)]);
}

void ProgramBuilder::launch(std::string_view name, Action kernel) {
  program_.operations.emplace_back(std::move(kernel), name, pass_, Stream::compute);
  add_waits();
}

View ProgramBuilder::copy(std::string_view name, std::vector<View> from, const View& to) {
  launch(name, Copy{std::move(from), to});
  return to;
}

View ProgramBuilder::converted(const View& view, Dtype dtype) {
  return this->dtype(view) == dtype ? view : copy("convert", {view}, buffer_like(view, role(view), dtype));
}

void ProgramBuilder::post(std::string_view name, Stream channel, Exchange exchange) {
  exchange.round = rounds_.at(index_of(channel))++;
  if (exchange.sends.empty() && exchange.receives.empty()) return;
  program_.operations.emplace_back(std::move(exchange), name, pass_, channel);
  add_waits();
}

void ProgramBuilder::post(std::string_view name, Stream channel, Pattern pattern, Group group,
                          const std::vector<std::pair<View, View>>& tensors) {
  Exchange exchange{.pattern = pattern, .group = group};
  for (const auto& [send, receive] : tensors) {
    exchange.sends.push_back({send});
    exchange.receives.push_back({receive});
  }
  post(name, channel, std::move(exchange));
}

const Program& ProgramBuilder::so_far() {
  place_in_slots(program_, lifetimes_);
  return program_;
}

void ProgramBuilder::begin_backward() {
  pass_ = Pass::backward;
  if (attention_.passes == Passes::backward) program_.first_timed = static_cast<int>(program_.operations.size());
}

Program ProgramBuilder::finish() && {
  place_in_slots(program_, lifetimes_);
  return std::move(program_);
}

// On each channel, the last exchange that may not have ended, and reads what the action writes or writes what it
// touches.
StreamClock ProgramBuilder::hazards_of(const Action& action, const StreamClock& ended) const {
  StreamClock hazards;
  for_each_access(action, [&](const Access& access) {
    if (latest_uses_[access.view.buffer] < 0 || ended.covers(lifetimes_[access.view.buffer].last_use)) return;
    for (int index = latest_uses_[access.view.buffer]; index >= 0; index = uses_[index].earlier) {
      const Use& use = uses_[index];
      int& hazard = hazards[index_of(use.channel)];
      if ((use.access.writes || access.writes) && overlaps(use.access.view, access.view))
        hazard = std::max(hazard, use.operation);
    }
  });
  return hazards;
}

void ProgramBuilder::add_waits() {
  const int index = static_cast<int>(program_.operations.size()) - 1;
  if (index % 4096 == 4095) stop_if_asked();
  Operation& operation = program_.operations.back();
  const Stream stream = operation.stream;
  StreamClock clock = stream_clocks_[index_of(stream)];
  const auto wait_for = [&](int other, int needed) {
    if (needed <= clock[other]) return;
    operation.waits.push_back(needed);
    clock.include(clocks_[needed]);
  };

  // An exchange also waits for the kernels issued before it. PyTorch's NCCL calls do, and a running attention kernel
  // leaves it no SM to start on anyway.
  constexpr int compute = index_of(Stream::compute);
  wait_for(compute, stream_clocks_[compute][compute]);
  const StreamClock hazards = hazards_of(operation.action, clock);
  for (int channel = compute + 1; channel < stream_count; ++channel) wait_for(channel, hazards[channel]);

  for_each_access(operation.action, [&](const Access& access) {
    lifetimes_[access.view.buffer].add_use(index, stream, clock);
    if (stream == Stream::compute) return;
    const int earlier = std::exchange(latest_uses_[access.view.buffer], static_cast<int>(uses_.size()));
    uses_.push_back({access, stream, index, earlier});
  });
  clock[index_of(stream)] = index;
  stream_clocks_[index_of(stream)] = clock;
  clocks_.push_back(clock);
}

}  // namespace seqplan
