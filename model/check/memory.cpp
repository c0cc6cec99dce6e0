#include "model/check/memory.hpp"

namespace seqplan::checking {
namespace {

using State = Cell::State;

// Zeros are an empty sum. They are no log-sum-exp, though: that of no keys is -inf.
bool holds(const Cell& cell, const Label& label) {
  if (cell.state == State::zeros) return label.is_padding() || is_summed(label.role) || label.role == Role::o;
  return cell.state == State::value && cell.label == label;
}

std::string contents_of(const Cell& cell) {
  switch (cell.state) {
    case State::unwritten: return "memory that was never written";
    case State::other_buffer: return "the memory of another buffer";
    case State::mixed: return "a sum of unlike cells";
    case State::zeros: return "zeros";
    case State::value: return cell.label.describe();
  }
  return "";
}

}  // namespace

Memory::Memory(const Program& program) : program_(&program), slots_(program.slots.size()) {
  for (const View& input : program.inputs) {
    for_each_cell(input, [&](Count row, Count head) { write(place_in(input, row, head), empty_set, no_operation); });
  }
}

Label Memory::label(Place place) const {
  const Buffer& buffer = program_->buffers[place.buffer];
  const Tenant& tenant = tenant_of(place.buffer);
  const Count token = tenant.buffer == place.buffer
                          ? tenant.tokens[place.row]
                          : buffer.tokens.slice({place.row, place.row + 1}).positions().front();
  return {token, buffer.heads[place.head], buffer.role};
}

SetId Memory::read(Place place, FaultKind kind) const {
  const Cell& cell = cell_at(place);
  if (!holds(cell, label(place))) {
    object(kind, "buffer {} should hold {}, but holds {}{}", place.buffer, label(place).describe(), contents_of(cell),
           origin(place));
  }
  return cell.set;
}

void Memory::write(Place place, SetId set, int writer) {
  Cell& cell = move_in(place.buffer, writer).cells[offset_of(place)];
  const Label written = label(place);
  cell =
      written.is_padding() ? Cell{.writer = writer, .state = State::zeros} : Cell{written, set, writer, State::value};
}

void Memory::write_zeros(Place place, int writer) {
  move_in(place.buffer, writer).cells[offset_of(place)] = {.writer = writer, .state = State::zeros};
}

std::vector<Cell> Memory::outgoing(const View& view) const {
  const Tenant& tenant = tenant_of(view.buffer);
  if (tenant.buffer != view.buffer) return std::vector<Cell>(view.cells(), tenant.leftover);
  const auto first = tenant.cells.begin() + offset_of(place_in(view, 0, 0));
  return {first, first + view.cells()};
}

std::span<Cell> Memory::incoming(const View& view, int writer) {
  return std::span(move_in(view.buffer, writer).cells).subspan(offset_of(place_in(view, 0, 0)), view.cells());
}

std::string Memory::origin(Place place) const {
  const int writer = cell_at(place).writer;
  return writer == no_operation ? "" : ", left by " + program_->describe(writer);
}

Count Memory::offset_of(Place place) const {
  return program_->buffers[place.buffer].vector_index(place.row, 0, place.head, 1);
}

const Cell& Memory::cell_at(Place place) const {
  const Tenant& tenant = tenant_of(place.buffer);
  return tenant.buffer == place.buffer ? tenant.cells[offset_of(place)] : tenant.leftover;
}

Memory::Tenant& Memory::move_in(BufferId id, int writer) {
  const Buffer& buffer = program_->buffers[id];
  Tenant& tenant = slots_[buffer.slot];
  if (tenant.buffer != id) {
    tenant.buffer = id;
    tenant.leftover = {.writer = writer, .state = State::other_buffer};
    tenant.tokens = buffer.tokens.positions();
    tenant.cells.assign(program_->whole(id).cells(), Cell{});
  }
  return tenant;
}

}  // namespace seqplan::checking
