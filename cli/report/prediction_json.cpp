#include "cli/report/launch_report.hpp"
#include "cli/report/prediction.hpp"
#include "cli/report/serving.hpp"
#include "cli/report/tiling.hpp"
#include "model/base/overloaded.hpp"
#include "model/base/text.hpp"
#include "model/layers/layers.hpp"
#include "model/scenario/data_rules.hpp"
#include "sim/buying/bill.hpp"

#include <algorithm>
#include <cmath>

namespace seqplan {
namespace {

// The first two each add up to the time.
Json breakdown_of(const std::vector<Expense>& expenses) {
  Json json{{"by_component", Json::object()}, {"by_parallelism", Json::object()}, {"exchanges", Json::object()}};
  const auto add = [](Json& sum, double more) { sum = (sum.is_null() ? 0 : sum.get<double>()) + more; };
  for (const Expense& expense : expenses) {
    std::string name = lower_case(expense.component);
    std::ranges::replace_if(name, [](char letter) { return letter == ' ' || letter == '-'; }, '_');
    add(json["by_component"][name + "_s"], expense.time.value());
    add(json["by_parallelism"][std::string(name_of(expense.axis)) + "_s"], expense.time.value());
    if (expense.activity != Activity::communication) continue;
    json["exchanges"][name] = {{"parallelism", name_of(expense.axis)},
                               {"exposed_s", expense.time.value()},
                               {"hidden_s", expense.hidden.value()},
                               {"sent_bytes", std::round(expense.sent_bytes)}};
  }
  return json;
}

Json json_of(const Doubts& doubts) {
  Json json = Json::array();
  for (const Doubt& doubt : doubts) {
    json.push_back({{"cause", doubt.cause},
                    {"subject", doubt.subject},
                    {"owner", doubt.owner},
                    {"weight", doubt.weight},
                    {"factors", {std::exp(-doubt.quicker), std::exp(doubt.slower)}}});
  }
  return json;
}

void add_figures_of_kind(Json& json, const Job& job, const Prediction& prediction) {
  const Workload& workload = job.workload;
  const double time = prediction.time().value();
  const bool denoises = workload.kind == WorkloadKind::diffusion;
  if (job.model.layers > 0 && job.model.hidden > 0) json["parameters"] = parameter_count(job.model);
  if (workload.kind == WorkloadKind::prefill) json["time_to_first_token_s"] = time;
  if (workload.kind == WorkloadKind::decode) json["time_per_token_s"] = time;
  if (denoises) json["time_per_sample_s"] = time / workload.batch;
  const Bill bill = bill_of(job, prediction);
  for (const auto& [name, figure] : {std::pair{"cost_per_step", bill.per_step},
                                     {"cost_per_sample", bill.per_sample},
                                     {"cost_per_request", bill.per_request},
                                     {"cost_per_million_tokens", bill.per_million_tokens},
                                     {"total_days", bill.total_days},
                                     {"total_cost", bill.total_cost}}) {
    if (figure) json[name] = *figure;
  }
}

Json json_of(Launch launch) {
  if (!launch.refused.empty()) return {{"refused", launch.refused}};
  for (std::string& word : launch.args) word = in_current_folder(word);
  for (auto& [name, value] : launch.env) value = in_current_folder(value);
  return {{"args", launch.args},
          {"env", launch.env},
          {"files", launch.files},
          {"usage", launch.usage},
          {"notes", launch.notes}};
}

Json json_of_value(const Value& value) {
  const auto of_list = [](const List& items) {
    Json list = Json::array();
    std::ranges::transform(items, std::back_inserter(list), json_of_value);
    return list;
  };
  const auto of_number = [&](double number) { return std::isfinite(number) ? Json(number) : Json(to_text(value)); };
  return std::visit(Overloaded{of_list, of_number, [](const Entries& table) { return to_json(table); },
                               [](const auto& other) { return Json(other); }},
                    value.content);
}

}  // namespace

Json to_json(const Entries& settings) {
  Json json = Json::object();
  for (const Entry& setting : settings) json[setting.key] = json_of_value(setting.value);
  return json;
}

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

Json to_json(const Scenario& scenario, const Prediction& prediction) {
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
  Json remedies = Json::array();
  for (const Remedy& remedy : prediction.remedies) {
    remedies.push_back({{"settings", to_json(remedy.settings)}, {"peak_bytes", remedy.peak.value()}});
  }
  Json json{{"format", result_format},
            {"engine", name_of(prediction.engine)},
            {"gpus", prediction.gpus},
            {"padded_seq_len", prediction.padded_seq_len},
            {"time_s", time.time.value()},
            {"time_range_s", {prediction.range.start.value(), prediction.range.end.value()}},
            {"time_range_parts", json_of(prediction.doubts)},
            {"floor_s", prediction.floor.value()},
            {"compute_s", time.compute.value()},
            {"exposed_comm_s", time.exposed.value()},
            {"idle_s", time.idle.value()},
            {"hidden_comm_s", time.hidden.value()},
            {"bound", name_of(prediction.bound())},
            {"communication_share", prediction.share_of(Resource::communication)},
            {"communication_dominates", prediction.bound() == Resource::communication},
            {"critical_path", path},
            {"breakdown", breakdown_of(prediction.expenses)},
            {"attention", to_json(prediction.passes)},
            {"memory",
             {{"peak_bytes", prediction.memory.peak.value()},
              {"range_bytes", {prediction.memory_range.low.value(), prediction.memory_range.high.value()}},
              {"capacity_bytes", prediction.memory.capacity.value()},
              {"host_bytes", prediction.memory.host.value()},
              {"fits", prediction.memory.fits()},
              {"verdict", prediction.memory.verdict()},
              {"parts", parts},
              {"remedies", remedies}}},
            {"tokens_per_s", prediction.tokens_per_s},
            {"mfu", prediction.mfu}};
  if (const std::optional<Bytes> host = prediction.memory.host_capacity)
    json["memory"]["host_capacity_bytes"] = host->value();
  add_figures_of_kind(json, scenario, prediction);
  if (prediction.serving) add_serving_json(json, scenario, prediction);
  if (const std::optional<StepSpread>& steps = prediction.steps) {
    json["steps"] = {{"sampled", steps->times.size()},
                     {"median_s", steps->median.value()},
                     {"p95_s", steps->p95.value()},
                     {"sampling_error_s", steps->error.value()},
                     {"straggler_share", steps->straggler_share},
                     {"padding_share", steps->padding_share},
                     {"tokens", steps->tokens},
                     {"micro_batches", steps->micro_batches},
                     {"token_budget", token_budget(scenario)}};
  }
  if (scenario.tiling.degree > 1) json["tiling"] = tiling_json(scenario);
  json["flags"] = prediction.flags;
  if (scenario.workload.is_step() && scenario.software.framework->launch)
    json["launch"] = json_of(launch_of(scenario, prediction.memory));
  json["notes"] = texts_of(prediction.notes);
  if (!scenario.cluster.currency.empty()) json["currency"] = scenario.cluster.currency;
  return json;
}

}  // namespace seqplan
