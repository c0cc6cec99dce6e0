#include "model/strategy/compose.hpp"

#include <memory>

#include "model/strategy/alike.hpp"
#include "model/strategy/kernels.hpp"
#include "model/strategy/ring.hpp"
#include "model/strategy/tiled.hpp"
#include "model/strategy/ulysses.hpp"

namespace seqplan {
namespace {

std::vector<HeadChunk> head_chunks(const Scenario& scenario) {
  const UlyssesOptions options = scenario.ulysses_in_force();
  return chunk_heads(scenario.local_heads(), scenario.local_kv_heads(), options.degree, options.chunks);
}

// What all ranks' programs are written from.
class Composer {
 public:
  explicit Composer(const Scenario& scenario)
      : attention_(scenario.attention()),
        ulysses_(scenario.ulysses_in_force()),
        ring_(scenario.ring_in_force()),
        software_(scenario.software),
        grid_(scenario),
        sharding_(attention_, ring_.layout, grid_.ring, scenario.padded_seq_len()),
        tiling_(scenario.tiling.degree > 1 ? tiling_plans(scenario) : TilingPlans{}),
        chunks_(head_chunks(scenario)),
        reach_(drops_hops() ? Reach(attention_.mask, sharding_, grid_.inner) : Reach(ring_.degree, grid_.inner)) {}

  [[nodiscard]] const Attention& attention() const { return attention_; }
  [[nodiscard]] RankClasses classes() const {
    return tiling_.forward ? RankClasses{} : rank_classes(grid_, attention_, sharding_, ulysses_, ring_);
  }

  [[nodiscard]] Program program(int rank) const {
    ProgramBuilder program(attention_, rank);
    const Group ring_group = grid_.ring_of(rank);
    const Ring ring{ring_group,
                    ring_group.index_of(rank),
                    sharding_,
                    reach_,
                    software_,
                    ring_.grad_dtype.value_or(attention_.dtype),
                    ring_.heads_per_gather};
    const Resharder resharder{program,
                              sharding_,
                              ring_group,
                              AllToAll{grid_.ulysses_of(rank), ulysses_.exchange, software_.ungrouped_pairs},
                              ulysses_.wire_dtype.value_or(attention_.dtype),
                              ulysses_.merge_qkv};
    const auto input = [&](Role role) {
      const Home home = resharder.new_home(role);
      program.mark_input(home.tokens);
      if (home.text) program.mark_input(*home.text);
      return home;
    };
    const auto output = [&](const Home& home) {
      program.mark_output(home.tokens);
      if (home.text) program.mark_output(*home.text);
    };

    Ulysses ulysses(resharder, chunks_);
    output(ulysses.forward({input(Role::q), input(Role::k), input(Role::v)}, inner_attention(ring)));
    if (includes(attention_.passes, Pass::backward)) {
      program.begin_backward();
      for (const Home& gradient : ulysses.backward(input(Role::d_o))) output(gradient);
    }
    return std::move(program).finish();
  }

 private:
  [[nodiscard]] bool drops_hops() const {
    return !tiling_.forward && software_.drops_hops && software_.gradient_route != GradientRoute::reverse &&
           ring_.exchange == RingExchange::p2p && !positions_are_alike(attention_, sharding_);
  }

  [[nodiscard]] Strategy inner_attention(const Ring& ring) const {
    if (tiling_.forward) {
      return [this, &ring](ProgramBuilder& program, const Qkv& qkv) {
        return tiled_attention(program, tiling_, ring.group, qkv);
      };
    }
    if (ring_.degree == 1) return local_attention;
    auto* strategy = pass_kv;
    if (ring_.exchange == RingExchange::all_gather) strategy = gather_kv;
    if (ring_.exchange == RingExchange::pass_q) strategy = pass_q;
    return [strategy, &ring](ProgramBuilder& program, const Qkv& qkv) { return strategy(program, ring, qkv); };
  }

  Attention attention_;
  UlyssesOptions ulysses_;
  RingOptions ring_;
  Software software_;
  RankGrid grid_;
  Sharding sharding_;
  TilingPlans tiling_;
  std::vector<HeadChunk> chunks_;
  Reach reach_;
};

}  // namespace

Schedule make_schedule(const Scenario& scenario) {
  const auto composer = std::make_shared<const Composer>(scenario);
  return {.attention = composer->attention(),
          .ranks = static_cast<int>(scenario.cp()),
          .classes = composer->classes(),
          .program = [composer](int rank) { return composer->program(rank); }};
}

int head_chunk_count(const Scenario& scenario) { return static_cast<int>(head_chunks(scenario).size()); }

ScheduleSize schedule_size(const Scenario& scenario) {
  const UlyssesOptions ulysses = scenario.ulysses_in_force();
  const RingOptions ring = scenario.ring_in_force();
  const Attention attention = scenario.attention();
  const bool tiles = scenario.tiling.degree > 1;
  const Sharding sharding(attention, ring.layout, ring.degree, scenario.padded_seq_len());
  const RankClasses classes =
      tiles ? RankClasses{} : rank_classes(RankGrid(scenario), attention, sharding, ulysses, ring);
  Count representatives = 0;
  for (int rank = 0; rank < scenario.cp(); ++rank) representatives += classes.representative_of(rank) == rank ? 1 : 0;

  // A ring step is a hop, a kernel and a merge. A gather is one operation, but it labels every rank's tokens.
  const bool only_gathers = ring.exchange == RingExchange::all_gather && !scenario.software.gathers_then_loops;
  const Count gathers =
      ceil_div(ceil_div(attention.kv_heads, ulysses.degree), ring.heads_per_gather.value_or(attention.kv_heads));
  // A tiling has about as many as a ring, and more where it cuts its few shards into pieces.
  const Count steps = tiles ? scenario.tiling.degree + 64 : ring.degree;
  const Count inner = only_gathers ? gathers * (4 + ring.degree / 8) : 3 * steps;
  const Count exchanges = ulysses.exchange == UlyssesExchange::round_robin ? 1 + ulysses.degree : 2;
  const Count forward = head_chunk_count(scenario) * (inner + 4 * exchanges);
  const Count each = forward * (includes(attention.passes, Pass::backward) ? 3 : 1);
  return {each * scenario.cp(), each * representatives};
}

}  // namespace seqplan
