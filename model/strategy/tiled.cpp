// Writes one rank's part of a tiling's plan. Chunks come in, kernels run on them, and each chunk's partial results are
// folded together on the way to its owner.
#include "model/strategy/tiled.hpp"

#include <algorithm>
#include <map>

#include "model/tiling/shelves.hpp"

namespace seqplan {
namespace {

using tiling::Bundle;
using tiling::Way;

// The tensors of some tokens, in the order of roles_of().
using Tensors = std::vector<View>;

Tensors rows_of(Tensors tensors, Range rows) {
  for (View& view : tensors) view.rows = rows.shifted(view.rows.begin);
  return tensors;
}

class TiledPass {
 public:
  TiledPass(ProgramBuilder& program, const tiling::Plan& plan, Group group, Pass pass, std::array<Tensors, 2> inputs)
      : program_(program),
        plan_(plan),
        group_(group),
        rank_(group.index_of(program.rank())),
        pass_(pass),
        shelves_(plan.blocks, rank_, plan.graph.kernels_of(rank_)) {
    for (const int side : tiling::sides) {
      heads_.at(side) = program.heads(inputs.at(side).front());
      results_.at(side) = new_tensors(side, Way::home, program.tokens(inputs.at(side).front()));
      shelved_[side] = std::move(inputs.at(side));
    }
    for (const tiling::Kernel& kernel : plan.graph.kernels_of(rank_)) {
      for (const Bundle& bundle : kernel.bundles) {
        for (const int chunk : bundle) ++sums_[chunk].awaited;
      }
    }
    for (const tiling::Journey& journey : plan.graph.journeys) {
      if (journey.way == Way::home && journey.to == rank_) ++sums_[journey.chunk].awaited;
    }
  }

  // Returns the results for this rank's own shards, by side.
  std::array<Tensors, 2> write() && {
    zero_unseen_chunks();
    for (const tiling::Step& step : plan_.order.steps) {
      if (const auto* round = std::get_if<tiling::Round>(&step)) {
        exchange(*round);
        continue;
      }
      const tiling::Task& task = plan_.graph.tasks[std::get<int>(step)];
      if (task.rank != rank_) continue;
      if (task.kind == tiling::Task::Kind::kernel) {
        compute(plan_.graph.kernels[task.item]);
      } else {
        fold(plan_.graph.journeys[task.item].chunk, arrivals_.at(task.item));
      }
    }
    return results_;
  }

 private:
  // A chunk's partial results on this rank.
  struct Sum {
    Tensors so_far;
    int awaited = 0;
  };

  [[nodiscard]] const tiling::Chunk& chunk_at(int index) const { return plan_.blocks.chunks[index]; }

  Tensors new_tensors(int side, Way way, const Tokens& tokens) {
    Tensors tensors;
    for (const Role role : tiling::roles_of(pass_, side, way))
      tensors.push_back(program_.buffer(role, program_.attention().dtype, heads_.at(side), tokens));
    return tensors;
  }

  void zero_unseen_chunks() {
    for (const int side : tiling::sides) {
      for (const int chunk : shelves_.contents(side)) {
        if (sums_.contains(chunk)) continue;
        for (const View& result : rows_of(results_.at(side), chunk_at(chunk).rows)) program_.copy("zero", {}, result);
      }
    }
  }

  Tensors at(const tiling::Shelves::Place& place) {
    const Bundle& contents = shelves_.contents(place.shelf);
    Tensors& tensors = shelved_[place.shelf];
    if (tensors.empty())
      tensors = new_tensors(chunk_at(contents.front()).side, Way::out, plan_.blocks.tokens_of(contents));
    return rows_of(tensors, place.rows);
  }

  Tensors packed(const Bundle& bundle) {
    const tiling::Shelves::Place place = shelves_.place_of(bundle);
    for (const Bundle& run : shelves_.take_missing(bundle)) {
      const Tensors targets = at(shelves_.place_on(place.shelf, run));
      for (std::size_t tensor = 0; tensor < targets.size(); ++tensor) {
        std::vector<View> sources;
        for (const int chunk : run) sources.push_back(at(shelves_.home_of(chunk))[tensor]);
        program_.copy("pack", sources, targets[tensor]);
      }
    }
    return at(place);
  }

  void compute(const tiling::Kernel& kernel) {
    std::array<Tensors, 2> inputs;
    std::array<Tensors, 2> outputs;
    std::array<bool, 2> is_final{};
    for (const int side : tiling::sides) {
      const Bundle& bundle = kernel.bundles.at(side);
      const tiling::Shelves::Place place = shelves_.place_of(bundle);
      inputs.at(side) = packed(bundle);
      is_final.at(side) = place.shelf == side && std::ranges::all_of(bundle, [&](int chunk) {
                            return sums_.at(chunk).awaited == 1 && sums_.at(chunk).so_far.empty();
                          });
      outputs.at(side) = is_final.at(side) ? rows_of(results_.at(side), place.rows)
                                           : new_tensors(side, Way::home, plan_.blocks.tokens_of(bundle));
    }
    const auto& [q, kv] = inputs;
    const auto& [of_q, of_kv] = outputs;
    if (pass_ == Pass::forward) {
      program_.launch("attention", Attend{q[0], kv[0], kv[1], of_q[0], of_q[1]});
    } else {
      program_.launch("attention", AttendBackward{q[0], kv[0], kv[1], q[1], q[2], q[3], of_q[0], of_kv[0], of_kv[1]});
    }
    for (const int side : tiling::sides) {
      if (is_final.at(side) || outputs.at(side).empty()) continue;
      Range rows;
      for (const int chunk : kernel.bundles.at(side)) {
        rows = {rows.end, rows.end + chunk_at(chunk).rows.size()};
        fold(chunk, rows_of(outputs.at(side), rows));
      }
    }
  }

  // Sums run in fp32. With the last partial result, one becomes the owner's result or is made ready to travel.
  void fold(int index, const Tensors& partial) {
    Sum& sum = sums_.at(index);
    const bool is_last = --sum.awaited == 0;
    std::vector<Tensors> terms;
    if (sum.so_far.empty()) {
      sum.so_far = partial;
    } else if (pass_ == Pass::forward) {
      sum.so_far[0] = program_.converted(sum.so_far[0], Dtype::fp32);
      program_.launch("merge", Merge{partial[0], partial[1], sum.so_far[0], sum.so_far[1]});
    } else if (is_last) {
      terms.push_back(partial);  // the copy that converts the sum can add it
    } else {
      for (std::size_t tensor = 0; tensor < partial.size(); ++tensor) {
        sum.so_far[tensor] = program_.converted(sum.so_far[tensor], Dtype::fp32);
        program_.launch("accumulate", Accumulate{partial[tensor], sum.so_far[tensor]});
      }
    }
    if (is_last) finish(chunk_at(index), sum.so_far, terms);
  }

  void finish(const tiling::Chunk& chunk, Tensors& sum, const std::vector<Tensors>& more) {
    for (std::size_t tensor = 0; tensor < sum.size(); ++tensor) {
      std::vector<View> sources{sum[tensor]};
      for (const Tensors& term : more) sources.push_back(term[tensor]);
      const View result = results_.at(chunk.side)[tensor];
      if (chunk.owner == rank_) {
        program_.copy(more.empty() ? "convert" : "sum", sources, result.with_rows(chunk.rows));
      } else if (more.empty()) {
        sum[tensor] = program_.converted(sum[tensor], program_.dtype(result));
      } else {
        sum[tensor] = program_.copy("sum", sources, program_.buffer_like(sum[tensor], program_.role(result)));
      }
    }
  }

  // A rank in the middle of a path only passes the rows on.
  Tensors source_of(const tiling::Task& transfer) {
    const tiling::Journey& journey = plan_.graph.journeys[transfer.item];
    if (rank_ != journey.from) return passing_.at(transfer.after.front());
    return rows_of(journey.way == Way::out ? at(shelves_.home_of(journey.chunk)) : sums_.at(journey.chunk).so_far,
                   transfer.rows);
  }

  Tensors target_of(int index) {
    const tiling::Task& transfer = plan_.graph.tasks[index];
    const tiling::Journey& journey = plan_.graph.journeys[transfer.item];
    const tiling::Chunk& chunk = chunk_at(journey.chunk);
    if (rank_ != journey.to)
      return passing_[index] = new_tensors(chunk.side, journey.way, chunk.tokens.slice(transfer.rows));
    if (journey.way == Way::out) return rows_of(at(shelves_.home_of(journey.chunk)), transfer.rows);
    Tensors& arrival = arrivals_[transfer.item];
    if (arrival.empty()) arrival = new_tensors(chunk.side, Way::home, chunk.tokens);
    return rows_of(arrival, transfer.rows);
  }

  void exchange(const tiling::Round& round) {
    Exchange exchange{.group = group_};
    for (const tiling::Parcel& parcel : round.parcels) {
      const bool sends = parcel.from == rank_;
      if (!sends && parcel.to != rank_) continue;
      for (const int transfer : parcel.transfers) {
        for (const View& view : sends ? source_of(plan_.graph.tasks[transfer]) : target_of(transfer))
          (sends ? exchange.sends : exchange.receives).push_back({view, group_.rank(sends ? parcel.to : parcel.from)});
      }
    }
    if (round.between_nodes) {
      program_.post("tile exchange between nodes", Stream::outer_ring, std::move(exchange));
      return;
    }
    const Range node = *std::ranges::find_if(plan_.nodes, [&](Range ranks) { return ranks.contains(rank_); });
    exchange.group = {group_.rank(static_cast<int>(node.begin)), static_cast<int>(node.size()), group_.stride};
    program_.post("tile exchange", Stream::ring, std::move(exchange));
  }

  ProgramBuilder& program_;
  const tiling::Plan& plan_;
  Group group_;
  int rank_;  // in the group
  Pass pass_;
  tiling::Shelves shelves_;
  std::array<Heads, 2> heads_;
  std::array<Tensors, 2> results_;
  std::map<int, Tensors> shelved_;   // by shelf
  std::map<int, Sum> sums_;          // by chunk
  std::map<int, Tensors> arrivals_;  // by journey home
  std::map<int, Tensors> passing_;   // by the transfer that brought them
};

}  // namespace

Attended tiled_attention(ProgramBuilder& program, const TilingPlans& plans, Group group, const Qkv& qkv) {
  const Tensors kv{qkv.k, qkv.v};
  const Tensors output = TiledPass(program, *plans.forward, group, Pass::forward, {Tensors{qkv.q}, kv}).write().front();
  return {output[0], [=, &program](const View& d_o) {
            const Tensors saved{qkv.q, output[0], output[1], d_o};
            const auto [dq, dkv] = TiledPass(program, *plans.backward, group, Pass::backward, {saved, kv}).write();
            return Qkv{dq[0], dkv[0], dkv[1]};
          }};
}

}  // namespace seqplan
