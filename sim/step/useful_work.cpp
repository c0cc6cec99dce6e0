#include "sim/step/useful_work.hpp"

#include "model/scenario/layer.hpp"
#include "sim/step/shares.hpp"

namespace seqplan {
namespace {

// Of one micro-batch in one layer, on all of a replica's tensor-parallel ranks.
Flops self_attention_work(const Scenario& layer) {
  return flops_per_pair(Pass::forward, layer.model.head_dim, layer.model.v_head_dim) *
         real(layer.attention().total_pairs()) * layer.parallel.tp;
}

}  // namespace

UsefulWork useful_work(const Scenario& scenario) {
  if (!scenario.workload.is_step())
    return {self_attention_work(*InLayer::costliest(scenario)) * real(scenario.replicas())};
  const ModelShape& model = scenario.model;
  const RowCounts rows = RowCounts::of_group(scenario);
  const double passes = passes_of(scenario) * scenario.parallel.dp * scenario.parallel.cfg;
  const Flops cross_attention = flops_per_pair(Pass::forward, model.head_dim, model.v_head_dim) * rows.visual *
                                real(scenario.workload.text_tokens * model.heads);
  UsefulWork work;
  for (const auto& [kind, count] : model.count_layers({0, model.layers})) {
    const double times = count * passes;
    for (const Block& block : blocks_of(model, kind, {})) {
      for (const Matrix& matrix : block.matrices) {
        work.layers += Flops(2 * rows.of(matrix.rows) * matrix.inputs * matrix.outputs * times);
      }
    }
    if (kind.has_softmax()) work.attention += self_attention_work(*InLayer(scenario, kind.mixer)) * times;
    if (kind.mixer == Mixer::cross) work.attention += cross_attention * times;
  }
  work.head = Flops(2 * rows.logits * vocabulary_parameters(scenario) * scenario.parallel.tp * passes);
  return work;
}

}  // namespace seqplan
