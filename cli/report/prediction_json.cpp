#include "cli/report/prediction.hpp"

namespace seqplan {

Json to_json(const std::array<PassSummary, 2>& passes) {
  Json json;
  for (const Pass pass : {Pass::forward, Pass::backward}) {
    const PassSummary& summary = passes.at(static_cast<std::size_t>(pass));
    json[name_of(pass)] = {{"sent_bytes", summary.most.sent.value()},
                           {"received_bytes", summary.most.received.value()},
                           {"pairs", summary.most.pairs},
                           {"total_pairs", summary.total_pairs}};
  }
  return json;
}

Json to_json(const Prediction& prediction) {
  const Breakdown& time = prediction.breakdown;
  Json parts;
  for (const MemoryPart& part : prediction.memory.parts) parts[part.name] = part.size.value();
  Json path = Json::array();
  for (const PathShare& share : prediction.critical_path.shares) {
    path.push_back({{"name", share.name},
                    {"resource", name_of(share.resource)},
                    {"operations", share.operations},
                    {"time_s", share.time.value()}});
  }
  Json json{{"format", result_format},
            {"engine", name_of(prediction.engine)},
            {"gpus", prediction.gpus},
            {"padded_seq_len", prediction.padded_seq_len},
            {"time_s", time.time.value()},
            {"floor_s", prediction.floor.value()},
            {"compute_s", time.compute.value()},
            {"exposed_comm_s", time.exposed.value()},
            {"idle_s", time.idle.value()},
            {"hidden_comm_s", time.hidden.value()},
            {"bound", name_of(prediction.bound())},
            {"communication_share", prediction.share_of(Resource::communication)},
            {"communication_dominates", prediction.bound() == Resource::communication},
            {"critical_path", path},
            {"attention", to_json(prediction.passes)},
            {"memory",
             {{"peak_bytes", prediction.memory.peak.value()},
              {"capacity_bytes", prediction.memory.capacity.value()},
              {"fits", prediction.memory.fits()},
              {"parts", parts}}},
            {"tokens_per_s", prediction.tokens_per_s},
            {"mfu", prediction.mfu}};
  if (prediction.cost) json["cost_per_step"] = *prediction.cost;
  json["flags"] = prediction.flags;
  json["notes"] = prediction.notes;
  return json;
}

}  // namespace seqplan
