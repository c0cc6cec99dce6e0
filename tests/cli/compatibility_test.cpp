// What a released version read or wrote is stored under tests/compatibility. Add to it, but change nothing there.
#include <fmt/format.h>

#include <set>

#include "calibration/files/measurements.hpp"
#include "invoke.hpp"
#include "model/base/files.hpp"
#include "model/base/text.hpp"
#include "model/scenario/keys.hpp"
#include "model/scenario/load.hpp"

namespace seqplan::test {
namespace {

std::filesystem::path stored(std::string_view name) { return source_path("tests/compatibility/format-1") / name; }

struct StoredResult {
  std::string name;     // of the file in results/
  std::string command;  // as run in that folder, with `out` for what it writes
  // By JSON pointer. Only what arithmetic fixes, since a corrected prediction breaks nobody.
  std::map<std::string, double> figures;
};

// 4 heads see 256 x 257 / 2 pairs each. A rank of two sends K and V: 2 x 128 tokens x 2 heads x 16 x 2 bytes.
constexpr double causal_pairs = 4.0 * 256 * 257 / 2;
constexpr double kv_block_bytes = 2 * 128 * 2 * 16 * 2;

// clang-format off
const std::vector<StoredResult> stored_results{
    {"predict", "predict attention.toml --set ring.degree=2",
     {{"/gpus", 2}, {"/padded_seq_len", 256}, {"/attention/forward/total_pairs", causal_pairs},
      {"/attention/forward/pairs", causal_pairs / 2}, {"/attention/forward/sent_bytes", kv_block_bytes},
      {"/floor_s", causal_pairs * 4 * 16 * 3.5 / 2e15}, {"/memory/capacity_bytes", 80 * 0x1p30}}},
    // 4 layers of Q and O, K and V, three feed-forward matrices and two norms; two embeddings and the last norm.
    {"predict-step", "predict step.toml",
     {{"/parameters", 1024 * (4 * (2 * 1024 + 2 * 256 + 3 * 4096 + 2) + 2 * 32'000 + 1)}}},
    {"predict-tiling", "predict attention.toml --set tiling.degree=2 --set tiling.steps=100",
     {{"/attention/backward/total_pairs", causal_pairs}}},
    {"predict-diffusion",
     "predict attention.toml --set model.preset=flux.1-dev --set workload.kind=diffusion --set workload.batch=2",
     {{"/attention/forward/total_pairs", 2 * 4 * (256 + 512) * (256 + 512)}}},
    {"plan", "plan attention.toml --top 1 --set ulysses.degree=2 --set ring.degree=1",
     {{"/plans/0/settings/ulysses.degree", 2}, {"/plans/0/result/gpus", 2}}},
    {"sweep", "sweep attention.toml --vary ring.degree=2,17", {{"/points/0/result/gpus", 2}}},
    {"compare", "compare attention.toml attention.toml --set ulysses.degree=2 --set ring.degree=1",
     {{"/options/1/result/attention/forward/total_pairs", causal_pairs}, {"/options/1/break_even_price_ratio", 1}}},
    {"run", "run attention.toml --set ring.degree=2 --set cluster.preset=cpu --set cluster.nodes=1",
     {{"/attention/forward/total_pairs", causal_pairs}, {"/attention/forward/received_bytes", kv_block_bytes}}},
    {"measure", "measure attention.toml --set cluster.preset=cpu --set cluster.nodes=1 --seconds 1 -o out", {}},
    {"calibrate",
     "calibrate attention.toml attention.csv matrices.csv copies.csv overlap.csv links.csv sendrecv.log -o out",
     {{"/inputs/3/rows", 3}, {"/inputs/5/gpus", 2}, {"/inputs/5/nodes", 2}}},
    {"validate", "validate attention.toml runs.csv",
     {{"/rows/0/measured_s", 2}, {"/rows/0/measured_peak_bytes", 0x1p31}, {"/rows/1/result/gpus", 4},
      {"/summary/timed", 2}, {"/summary/groups", 1}}},
    {"list", "list", {}},
    {"list-keys", "list keys", {}},
};
// clang-format on

nlohmann::json answer_today(const std::string& command) {
  const ScratchFolder scratch;
  Arguments arguments = split(command, ' ');
  for (std::string& argument : arguments) {
    if (is_regular_file(stored(argument))) argument = stored(argument);
    if (argument == "out") argument = scratch.path(argument);
  }
  return json_of(arguments);
}

// The first field of `old` that `now` lacks or has with another type, or nothing.
std::string lost_field(const nlohmann::json& old, const nlohmann::json& now, const std::string& name) {
  // The names in these are findings, which may change with the predictions.
  static const std::set<std::string> open{"rejected", "figures", "by_component", "by_parallelism"};
  if (std::string_view(old.type_name()) != now.type_name()) return name;
  if (open.contains(name) || (old.is_array() && now.empty() && (old.empty() || old.front().is_string()))) return "";
  if (old.is_object()) {
    for (const auto& field : old.items()) {
      const std::string lost = lost_field(field.value(), now.value(field.key(), nlohmann::json()), field.key());
      if (!lost.empty()) return fmt::format("{}/{}", name, lost);
    }
  }
  if (!old.is_array()) return "";
  const bool all_kept = std::ranges::all_of(old, [&](const nlohmann::json& item) {
    return std::ranges::any_of(now,
                               [&](const nlohmann::json& other) { return lost_field(item, other, "item").empty(); });
  });
  if (all_kept) return "";
  return now.empty() ? name : fmt::format("{}/{}", name, lost_field(old.front(), now.front(), "item"));
}

TEST_CASE("the comparison of results sees a field that is gone, or that has another type") {
  const auto lost = [](const char* now) {
    return lost_field(nlohmann::json::parse(R"({"a": [{"b": 1}], "notes": ["x"]})"), nlohmann::json::parse(now), "");
  };
  CHECK(lost(R"({"a": [{"b": 2.5, "c": 0}], "notes": [], "new": 1})").empty());
  CHECK(lost(R"({"a": [{"c": 1}], "notes": []})") == "/a/item/b");
  CHECK(lost(R"({"a": [{"b": "1"}], "notes": []})") == "/a/item/b");
  CHECK(lost(R"({"a": [], "notes": []})") == "/a");
  CHECK(lost(R"({"a": [{"b": 1}]})") == "/notes");
}

TEST_CASE("a result of format 1 keeps every field, with its type, and the figures that arithmetic fixes") {
  for (const StoredResult& result : stored_results) {
    INFO(result.command);
    const auto old = nlohmann::json::parse(read_text_file(stored("results/" + result.name + ".json")));
    const nlohmann::json now = answer_today(result.command);
    CHECK(now.at("format") == 1);
    const std::string lost = lost_field(old, now, "");
    CHECK_MESSAGE(lost.empty(), lost);
    for (const auto& figure : result.figures) {
      INFO(figure.first);
      const nlohmann::json::json_pointer pointer(figure.first);
      CHECK(old.at(pointer).get<double>() == about(figure.second));
      CHECK(now.at(pointer).get<double>() == about(figure.second));
    }
  }
  const std::filesystem::directory_iterator files(stored("results"));
  CHECK(std::distance(begin(files), end(files)) == std::ssize(stored_results));
}

TEST_CASE("the predicted fields of format 1 keep their meaning") {
  const nlohmann::json result = answer_today("predict step.toml");
  const auto sum_of = [](const nlohmann::json& parts) {
    double sum = 0;
    for (const double part : parts) sum += part;
    return about(sum);
  };
  const double time = result["time_s"];
  CHECK(time == sum_of({result["compute_s"], result["exposed_comm_s"], result["idle_s"]}));
  CHECK(time == sum_of(result["breakdown"]["by_component"]));
  CHECK(time == sum_of(result["breakdown"]["by_parallelism"]));
  CHECK(result["memory"]["peak_bytes"].get<double>() == sum_of(result["memory"]["parts"]));
  CHECK(result["tokens_per_s"].get<double>() == about(32'768 / time));
  CHECK(result["cost_per_step"].get<double>() == about(2 * 1.8 * time / 3600));
  CHECK(result["time_range_s"][0] <= time);
  CHECK(result["time_range_s"][1] >= time);
}

TEST_CASE("every key of format 1 still takes its values, its choices and its presets") {
  const Entries entries = parse_toml(read_text_file(stored("keys.toml")), "keys.toml");
  CHECK(entries.size() == 155);
  for (const Entry& entry : entries) {
    INFO(entry.key);
    const Key* key = key_named(entry.key);
    REQUIRE(key != nullptr);
    Scenario scenario;
    for (const Value& value : *entry.value.as<List>()) CHECK_NOTHROW(key->assign(scenario, value));
  }
}

TEST_CASE("a scenario of format 1 is read whole, with the config, the topology and the profile that it names") {
  const Scenario scenario = load_scenario(stored("step.toml"), {}, LayoutIs::fixed);
  CHECK(scenario.workload.seq_len == 32'768);
  CHECK(scenario.model.head_dim == 1024 / 8);
  CHECK(scenario.cluster.gpus_per_node == 2);
  CHECK(scenario.intranode.bandwidth->value() == about(18 * 25e9));
  CHECK(scenario.software.host_cost.value() == about(12e-6));
  using Figures = decltype(ProfileTable::figures);
  const ProfileTables& tables = *scenario.calibration;
  CHECK(tables.at("kernel.h100-sxm.fa3.forward").figures ==
        Figures{{"efficiency", 0.6}, {"launch_us", 9}, {"spread", 0.02}, {"nominal_tflops", 989}});
  CHECK(tables.at("link.nvlink4.send_receive").figures ==
        Figures{{"efficiency", 0.75}, {"latency_us", 8}, {"nominal_gb_per_s", 450}});
}

TEST_CASE("each kind of measurement file is still known by its content, and read whole") {
  const std::vector<std::tuple<std::string, Measured, std::vector<double>>> files{
      {"attention.csv", Measured::attention, {920e-6, 6900e-6}},
      {"matrices.csv", Measured::matrices, {200e-6, 1550e-6}},
      {"copies.csv", Measured::copies, {350e-6, 700e-6}},
      {"overlap.csv", Measured::overlap, {1000e-6, 200e-6, 1020e-6}},
      {"links.csv", Measured::links, {300e-6, 2600e-6}},
      {"sendrecv.log", Measured::links, {500e-6, 4000e-6}},
      {"runs.csv", Measured::runs, {2, 1}}};
  for (const auto& [name, kind, times] : files) {
    Measurements measurements;
    measurements.add(read_text_file(stored(name)), name, {}, 8);
    const std::vector<CsvRow> rows = measurements.rows_of(kind);
    CHECK(measurements.notes.empty());
    REQUIRE(rows.size() == times.size());
    for (std::size_t row = 0; row < rows.size(); ++row) CHECK(rows[row].time()->value() == about(times[row]));
  }
}

TEST_CASE("a scenario or a profile from a newer version gets that one message, whatever else it holds") {
  const ScratchFolder folder;
  std::string newer = "format = 2\n";
  for (int key = 0; key < 100; ++key) newer.insert(0, fmt::format("novelty{} = true\n", key));
  const std::string file = folder.write("newer.toml", newer);
  for (const Arguments& arguments :
       {Arguments{"predict", file}, Arguments{"predict", stored("attention.toml"), "--calibration", file}}) {
    const Outcome outcome = invoke(arguments);
    CHECK(outcome.status == 2);
    CHECK(outcome.errors == Mentions{"has format 2"});
    CHECK(outcome.errors == Mentions{"upgrade seqplan"});
    CHECK(std::ranges::count(outcome.errors, '\n') == 1);
  }
}

}  // namespace
}  // namespace seqplan::test
