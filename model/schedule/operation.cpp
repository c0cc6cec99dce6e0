#include "model/schedule/operation.hpp"

#include <array>

#include "model/base/overloaded.hpp"

namespace seqplan {
namespace {

using Accesses = std::vector<Access>;

Access read(const View& view) { return {.view = view, .reads = true}; }
Access written(const View& view) { return {.view = view, .writes = true}; }
Access updated(const View& view) { return {.view = view, .reads = true, .writes = true}; }

}  // namespace

std::string_view name_of(Stream stream) {
  constexpr std::array<std::string_view, stream_count> names{"compute", "ulysses", "ring", "outer ring"};
  return names.at(index_of(stream));
}

std::string_view name_of(Pattern pattern) {
  constexpr std::array<std::string_view, 4> names{"send/receive", "all-to-all", "all-gather", "reduce-scatter"};
  return names.at(static_cast<std::size_t>(pattern));
}

std::vector<Access> accesses_of(const Action& action) {
  return std::visit(
      Overloaded{
          [](const Attend& op) { return Accesses{read(op.q), read(op.k), read(op.v), written(op.o), written(op.lse)}; },
          [](const AttendBackward& op) {
            return Accesses{read(op.q),   read(op.k),     read(op.v),     read(op.o),    read(op.lse),
                            read(op.d_o), written(op.dq), written(op.dk), written(op.dv)};
          },
          [](const Merge& op) {
            return Accesses{read(op.partial_o), read(op.partial_lse), updated(op.o), updated(op.lse)};
          },
          [](const Accumulate& op) { return Accesses{read(op.from), updated(op.into)}; },
          [](const Copy& op) {
            Accesses all;
            for (const View& from : op.from) all.push_back(read(from));
            all.push_back(written(op.to));
            return all;
          },
          [](const Exchange& op) {
            Accesses all;
            for (const Message& message : op.sends) all.push_back(read(message.view));
            for (const Message& message : op.receives) all.push_back(written(message.view));
            return all;
          }},
      action);
}

}  // namespace seqplan
