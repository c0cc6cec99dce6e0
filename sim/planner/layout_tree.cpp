#include "sim/planner/layout_tree.hpp"

#include <algorithm>
#include <numeric>
#include <tuple>

#include "model/tiling/planner.hpp"

namespace seqplan {
namespace {

// About as many operations take as long as checking a framework's rules, and as listing a shape's choices.
constexpr Count work_of_the_rules = 6;
constexpr Count work_of_a_shape = 40;

// A node's bound never falls.
void add_with_bound(std::vector<Node>& nodes, Node node, Node::Next next, const Score& bound) {
  node.next = next;
  node.bound = std::max(node.bound, bound);
  nodes.push_back(node);
}

}  // namespace

LayoutTree::LayoutTree(const Scenario& job, const std::vector<Split>& splits, const Goal& goal)
    : job_(job),
      splits_(splits),
      goal_(goal),
      bounds_(job),
      layer_bounds_(job, bounds_),
      attention_(bounds_),
      layout_(job),
      best_case_(job),
      // A KV cache and sparse attention's kernels depend on how cp is cut.
      groups_splits_(job.workload.trains() && !job.model.has_sparse_attention()),
      by_shape_(splits.size()),
      options_(splits.size()) {
  best_case_.software.saves_gathered_kv = false;
  if (job.software.framework->supports("p2p")) best_case_.software.replicates_cache = false;

  std::iota(by_shape_.begin(), by_shape_.end(), 0);
  const auto shape_of = [&](int index) {
    const Split& split = splits[index];
    return std::tuple(split.gpus(), split.tp, split.dp, split.pp, split.micro_batch, split.token_budget, split.usual);
  };
  if (groups_splits_) std::ranges::stable_sort(by_shape_, {}, shape_of);
  for (auto first = by_shape_.begin(); first != by_shape_.end();) {
    const auto end = std::find_if(first + 1, by_shape_.end(),
                                  [&](int index) { return !groups_splits_ || shape_of(index) != shape_of(*first); });
    shapes_.push_back({{first, end}});
    first = end;
  }
}

std::vector<Node> LayoutTree::roots() const {
  std::vector<Node> nodes;
  nodes.reserve(shapes_.size());
  for (int shape = 0; shape < std::ssize(shapes_); ++shape) {
    const Split& split = splits_[shapes_[shape].splits.front()];
    nodes.push_back({.shape = shape});
    nodes.back().bound = score_of(nodes.back(), bounds_.even_share(split));
  }
  return nodes;
}

LayoutTree::Growth LayoutTree::refine(const Node& node, const Score& cutoff) {
  Growth growth;
  try {
    switch (node.next) {
      case Node::Next::choose_experts: choose_experts(node, growth); break;
      case Node::Next::time_rounded_layers:
      case Node::Next::time_layers: time_layers(node, growth); break;
      case Node::Next::choose_variant: choose_variant(node, growth); break;
      case Node::Next::fit_memory: fit_memory(node, growth); break;
      case Node::Next::time_step: time_step(node, growth); break;
      case Node::Next::choose_split: choose_split(node, growth); break;
      case Node::Next::try_neighbours: try_neighbours(node, growth); break;
      case Node::Next::try_all_options: try_all_options(node, cutoff, growth); break;
      case Node::Next::time_one_rank:
      case Node::Next::time_step_of_one_rank: time_one_rank(node, growth); break;
      case Node::Next::time_attention:
      case Node::Next::time_contention: time_attention(node, cutoff, growth); break;
    }
  } catch (const tiling::TooLarge& refusal) {
    options_[node.split]->choices.conflicts = {
        {"too large for a tiling's integer program", {"tiling.degree"}, refusal.what()}};
    return {};
  }
  return growth;
}

std::string_view LayoutTree::framework() const {
  return job_.software.is_chosen ? std::string_view(job_.software.framework->name) : "";
}

std::span<const int> LayoutTree::splits_in(const Node& node) const {
  return node.split < 0 ? shapes_[node.shape].splits : std::span(&node.split, 1);
}

Scenario& LayoutTree::with_split(int split) {
  static_cast<Layout&>(layout_) = job_;
  splits_[split].apply_to(layout_);
  return layout_;
}

Scenario& LayoutTree::at_best(const Shape& shape) {
  static_cast<Layout&>(best_case_) = job_;
  Split split = splits_[shape.splits.front()];
  // Ulysses saves more activations than a ring, and may have to pad the heads.
  if (groups_splits_) split.ring *= std::exchange(split.ulysses, 1) * std::exchange(split.tiling, 1);
  split.apply_to(best_case_);
  // A zigzag is padded further, and so are documents that are cut singly.
  if (groups_splits_ || !is_pinned(job_, "ring.per_document")) best_case_.ring.per_document = false;
  if (groups_splits_ || !is_pinned(job_, "ring.layout")) best_case_.ring.layout = RingLayout::contiguous;
  return best_case_;
}

template <class Bound>
Score LayoutTree::least_at_best(const Shape& shape, Bound bound) {
  Scenario& layout = at_best(shape);
  const Score contiguous = bound(layout);
  if (layout.ring.degree == 1 || !job_.model.has_sparse_attention() || is_pinned(job_, "ring.layout"))
    return contiguous;
  // Sparse attention's kernels are in the layers, where stripes may do better than contiguous shards.
  layout.ring.layout = RingLayout::striped;
  return std::min(contiguous, bound(layout));
}

Score LayoutTree::score_of(const Node& node, Seconds time) const {
  const Split& split = splits_[shapes_[node.shape].splits.front()];
  const double share = bounds_.share_of_tokens(split);
  return goal_.score(time * share, split.gpus(), {}, share);
}

void LayoutTree::choose_experts(Node node, Growth& growth) {
  Shape& shape = shapes_[node.shape];
  bounds_.spend(work_of_the_rules);
  Scenario& layout = at_best(shape);
  const bool trains = job_.workload.trains();
  if (trains) {
    shape.best_attention = bounds_.pairs_at_best_rate(layout);
    shape.load = layer_bounds_.load_of(layout, shape.best_attention);
  }
  std::vector<StepChoice> ways = trains ? ways_to_hold_the_state(layout) : std::vector<StepChoice>{};
  const StageLoads stages = trains ? layer_bounds_.lightest_stages(layout, shape.load) : StageLoads{};
  for (const int ep : expert_degrees(layout)) {
    node.ep = ep;
    Score least = trains ? Score::worst() : Score{};
    for (StepChoice& way : ways) {
      way.ep = ep;
      least = std::min(least, at_best_rate(node, layout, stages, way));
    }
    const bool skips_layers = !trains || least.overflow > Bytes();
    add_with_bound(growth.nodes, node, skips_layers ? Node::Next::choose_variant : Node::Next::time_rounded_layers,
                   least);
  }
}

Score LayoutTree::at_best_rate(const Node& node, Scenario& layout, const StageLoads& stages, const StepChoice& step) {
  bounds_.spend(1);
  const auto [overflow, time] = layer_bounds_.at_best_rate(layout, shapes_[node.shape].load, stages, step);
  return overflow > Bytes() ? Score{overflow} : score_of(node, time);
}

void LayoutTree::time_layers(Node node, Growth& growth) {
  const Shape& shape = shapes_[node.shape];
  const bool rounded = node.next == Node::Next::time_rounded_layers;
  bounds_.spend(1);
  const Score bound = least_at_best(shape, [&](Scenario& layout) {
    return score_of(node, layer_bounds_.least_time(layout, shape.best_attention, node.ep, rounded));
  });
  add_with_bound(growth.nodes, node, rounded ? Node::Next::time_layers : Node::Next::choose_variant, bound);
}

int LayoutTree::open_splits(Shape& shape) {
  if (shape.step_choices.empty()) {
    bounds_.spend(work_of_a_shape);
    shape.step_choices = step_choices(with_split(shape.splits.front()));
  }
  for (const int split : shape.splits) {
    if (!options_[split]) open(shape, split);
    if (options_[split]->choices.conflicts.empty()) return split;
  }
  return -1;
}

void LayoutTree::open(const Shape& shape, int split) {
  bounds_.spend(work_of_a_shape);
  options_[split] = std::make_unique<SplitOptions>();
  options_[split]->choices = plainest_legal_choice(with_split(split), shape.step_choices);
}

void LayoutTree::choose_variant(Node node, Growth& growth) {
  Shape& shape = shapes_[node.shape];
  if (open_splits(shape) < 0) return;
  Scenario& layout = at_best(shape);
  if (!job_.workload.trains() && shape.variants.empty()) shape.best_attention = bounds_.pairs_at_best_rate(layout);
  for (const RecomputeLevels& levels : shape.step_choices) {
    node.pick.variant = static_cast<int>(shape.variants.size());
    shape.variants.push_back({with_ep(levels, node.ep)});
    Score least;
    if (job_.workload.trains()) {
      // The last level may deal the layers out evenly, where the others do not.
      const RecomputeLevels& own = shape.variants.back().levels;
      const StageLoads stages = lightest_of(layer_bounds_.stages_of(layout, shape.load, own.front()),
                                            layer_bounds_.stages_of(layout, shape.load, own.back()));
      least = at_best_rate(node, layout, stages, own.front());
    }
    add_with_bound(growth.nodes, node, Node::Next::fit_memory, least);
  }
}

void LayoutTree::fit_memory(Node node, Growth& growth) {
  Shape& shape = shapes_[node.shape];
  RecomputeLevels& levels = shape.variants[node.pick.variant].levels;
  Node plainest = node;
  plainest.split = open_splits(shape);
  if (plainest.split < 0) return;
  bounds_.spend(work_of_the_rules * std::ssize(levels));
  keep_legal_levels(levels, with_pick(plainest),
                    shape.splits.size() > 1 ? Undecided::attention_degrees : Undecided::attention_options);
  if (levels.empty()) return;

  Fit& fit = shape.variants[node.pick.variant].fit = first_fit(bounds_, at_best(shape), levels, shape.best_attention);
  // Attention's buffers can only add to the levels that are too large without them.
  levels.erase(levels.begin(), levels.begin() + fit.too_large);
  if (fit.miss || !job_.workload.trains()) {
    add_with_bound(growth.nodes, node, fit.miss ? Node::Next::choose_split : Node::Next::time_step,
                   fit.miss.value_or(Score{}));
    return;
  }
  const Score bound =
      least_at_best(shape, [&](Scenario& layout) { return busiest_stage(node, layout, shape.best_attention); });
  add_with_bound(growth.nodes, node, Node::Next::time_step, bound);
}

Score LayoutTree::busiest_stage(const Node& node, Scenario& layout, const AttentionCosts& attention) {
  Score least = Score::worst();
  for (const StepChoice& level : shapes_[node.shape].variants[node.pick.variant].fit.levels) {
    level.apply_to(layout);
    least = std::min(least, score_of(node, bounds_.busiest_stage(layout, attention)));
  }
  return least;
}

void LayoutTree::time_step(Node node, Growth& growth) {
  const Shape& shape = shapes_[node.shape];
  const Score bound = least_at_best(shape, [&](Scenario& layout) {
    return bound_of(node, layout, shape.variants[node.pick.variant].fit, shape.best_attention);
  });
  add_with_bound(growth.nodes, node, Node::Next::choose_split, bound);
}

Score LayoutTree::bound_of(const Node& node, Scenario& layout, const Fit& fit, const AttentionCosts& attention) {
  if (fit.miss) return *fit.miss;
  Score least = Score::worst();
  for (const StepChoice& level : fit.levels) {
    level.apply_to(layout);
    least = std::min(least, score_of(node, bounds_.time_with(layout, attention).time));
  }
  return least;
}

void LayoutTree::choose_split(Node node, Growth& growth) {
  Shape& shape = shapes_[node.shape];
  Variant& variant = shape.variants[node.pick.variant];
  variant.bound = node.bound;
  for (const int split : shape.splits) {
    if (!options_[split]) open(shape, split);
    if (!options_[split]->choices.conflicts.empty()) continue;
    node.split = split;
    if (shape.splits.size() > 1) {
      bounds_.spend(work_of_the_rules);
      RecomputeLevels levels = variant.levels;
      keep_legal_levels(levels, with_pick(node), Undecided::attention_options);
      if (levels.empty()) continue;
    }
    options_[split]->variants.push_back(node.pick.variant);
    add_pick(node, growth);
    Node& rest = growth.nodes.emplace_back(node);
    rest.next = Node::Next::try_all_options;
    rest.is_for_proof = true;
  }
}

}  // namespace seqplan
