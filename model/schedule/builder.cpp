#include "model/schedule/builder.hpp"

#include <algorithm>

namespace seqplan {

int width_of(Role role, const Attention& attention) {
  if (role == Role::lse) return 1;
  const bool scores = role == Role::q || role == Role::k || role == Role::dq || role == Role::dk;
  return scores ? attention.head_dim : attention.v_head_dim;
}

ProgramBuilder::ProgramBuilder(const Attention& attention, int rank)
    : attention_(attention), program_{.rank = rank, .batch = attention.batch} {}

Heads ProgramBuilder::heads(const View& view) const {
  const auto some = program_.heads(view);
  return {some.begin(), some.end()};
}

View ProgramBuilder::part(const View& view, int index, int parts) const {
  return part_of(program_.buffer(view), view, index, parts);
}

View ProgramBuilder::buffer(Role role, Dtype dtype, Heads heads, Tokens tokens, int head_groups) {
  program_.buffers.push_back({.role = role,
                              .dtype = role == Role::lse ? Dtype::fp32 : dtype,
                              .width = width_of(role, attention_),
                              .heads = std::move(heads),
                              .tokens = std::move(tokens),
                              .head_groups = head_groups});
  uses_.emplace_back();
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

void ProgramBuilder::launch(std::string_view name, Action kernel) { append(name, Stream::compute, std::move(kernel)); }

View ProgramBuilder::copy(std::string_view name, std::vector<View> from, const View& to) {
  launch(name, Copy{std::move(from), to});
  return to;
}

View ProgramBuilder::converted(const View& view, Dtype dtype) {
  return this->dtype(view) == dtype ? view : copy("convert", {view}, buffer_like(view, role(view), dtype));
}

void ProgramBuilder::post(std::string_view name, Stream channel, Exchange exchange) {
  exchange.round = rounds_.at(index_of(channel))++;
  if (!exchange.sends.empty() || !exchange.receives.empty()) append(name, channel, std::move(exchange));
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

void ProgramBuilder::begin_backward() {
  pass_ = Pass::backward;
  if (attention_.passes == Passes::backward) program_.first_timed = static_cast<int>(program_.operations.size());
}

Program ProgramBuilder::finish() && {
  place_in_slots(program_, lifetimes_);
  return std::move(program_);
}

// On each other stream, the last operation that reads what this one writes, or writes what it touches.
StreamClock ProgramBuilder::hazards_of(const std::vector<Access>& accesses, Stream stream) const {
  StreamClock hazards;
  for (const Access& access : accesses) {
    for (int other = 0; other < stream_count; ++other) {
      if (other == index_of(stream)) continue;
      const std::vector<Use>& uses = uses_[access.view.buffer].at(other);
      const auto conflict = std::ranges::find_if(uses.rbegin(), uses.rend(), [&](const Use& use) {
        return (use.access.writes || access.writes) && overlaps(use.access.view, access.view);
      });
      if (conflict != uses.rend()) hazards[other] = std::max(hazards[other], conflict->operation);
    }
  }
  return hazards;
}

void ProgramBuilder::append(std::string_view name, Stream stream, Action action) {
  const int index = static_cast<int>(program_.operations.size());
  const std::vector<Access> accesses = accesses_of(action);

  StreamClock needed = hazards_of(accesses, stream);
  // An exchange also waits for the kernels issued before it. PyTorch's NCCL calls do, and a running attention kernel
  // leaves it no SM to start on anyway.
  constexpr int compute = index_of(Stream::compute);
  needed[compute] = stream_clocks_[compute][compute];

  StreamClock& clock = stream_clocks_.at(index_of(stream));
  std::vector<int> waits;
  for (int other = 0; other < stream_count; ++other) {
    if (needed[other] <= clock[other]) continue;
    waits.push_back(needed[other]);
    clock.include(clocks_[needed[other]]);
  }

  for (const Access& access : accesses) {
    uses_[access.view.buffer].at(index_of(stream)).push_back({access, index});
    lifetimes_[access.view.buffer].add_use(index, stream, clock);
  }
  clock[index_of(stream)] = index;
  clocks_.push_back(clock);
  program_.operations.push_back({std::move(action), name, pass_, stream, std::move(waits)});
}

}  // namespace seqplan
