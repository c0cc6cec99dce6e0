#include "backend/files/result_file.hpp"

#include <nlohmann/json.hpp>
#include <stdexcept>

namespace seqplan {
namespace {

using Json = nlohmann::ordered_json;

constexpr int line_format = 1;

template <class Read>
auto parse_line(const std::string& line, Read read) {
  try {
    const Json json = Json::parse(line);
    if (json.at("format") != line_format) throw std::runtime_error("it is of another version");
    return read(json);
  } catch (const std::exception& error) {
    throw std::runtime_error(std::string("cannot read the answer of seqplan-gpu: ") + error.what());
  }
}

}  // namespace

std::string to_line(const GpuInfo& info) {
  const Json json{{"format", line_format},
                  {"gpus", info.count},
                  {"name", info.name},
                  {"sms", info.sms},
                  {"sm_version", info.sm_version},
                  {"memory_bytes", info.memory.value()},
                  {"versions", info.versions}};
  return json.dump();
}

GpuInfo parse_gpu_info(const std::string& line) {
  return parse_line(line, [](const Json& json) {
    return GpuInfo{json.at("gpus"),
                   json.at("name"),
                   json.at("sms"),
                   json.at("sm_version"),
                   Bytes(json.at("memory_bytes").get<Count>()),
                   json.at("versions")};
  });
}

std::string to_line(const RunResult& result) {
  Json json{{"format", line_format},         {"ok", result.ok},
            {"time_s", result.time.value()}, {"error", result.errors},
            {"tolerance", result.tolerance}, {"sampled_rows", result.sampled_rows},
            {"failures", result.failures},   {"notes", result.notes}};
  json["host_s"] = result.host_time.value();
  for (const Seconds time : result.times) json["times_s"].push_back(time.value());
  for (const Pass pass : {Pass::forward, Pass::backward}) {
    const PassSummary& summary = result.summary(pass);
    json["attention"][name_of(pass)] = {{"sent_bytes", summary.most.sent.value()},
                                        {"received_bytes", summary.most.received.value()},
                                        {"pairs", summary.most.pairs},
                                        {"total_pairs", summary.total_pairs}};
  }
  json["spans_s"] = Json::array();
  for (const std::vector<Span>& spans : result.spans) {
    Json& of_rank = json["spans_s"].emplace_back(Json::array());
    for (const Span& span : spans) of_rank.push_back({span.start.value(), span.end.value()});
  }
  return json.dump();
}

RunResult parse_run_result(const std::string& line) {
  return parse_line(line, [](const Json& json) {
    const auto seconds = [](const Json& number) { return Seconds(number.get<double>()); };
    RunResult result{.ok = json.at("ok"),
                     .failures = json.at("failures"),
                     .tolerance = json.at("tolerance"),
                     .errors = json.at("error"),
                     .sampled_rows = json.at("sampled_rows"),
                     .time = seconds(json.at("time_s")),
                     .host_time = seconds(json.at("host_s")),
                     .notes = json.at("notes")};
    for (const Json& time : json.at("times_s")) result.times.push_back(seconds(time));
    for (const Pass pass : {Pass::forward, Pass::backward}) {
      const auto count = [&](const char* key) { return json.at("attention").at(name_of(pass)).at(key).get<Count>(); };
      result.passes.at(static_cast<std::size_t>(pass)) = {
          {Bytes(count("sent_bytes")), Bytes(count("received_bytes")), count("pairs")}, count("total_pairs")};
    }
    for (const Json& of_rank : json.at("spans_s")) {
      std::vector<Span>& spans = result.spans.emplace_back();
      for (const Json& span : of_rank) spans.push_back({seconds(span.at(0)), seconds(span.at(1))});
    }
    return result;
  });
}

}  // namespace seqplan
