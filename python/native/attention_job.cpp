#include "attention_job.hpp"

#include <fmt/format.h>

#include <boost/core/noncopyable.hpp>
#include <csignal>
#include <numeric>

#include "model/base/error.hpp"
#include "model/base/files.hpp"
#include "model/check/checker.hpp"
#include "model/scenario/generated.hpp"
#include "model/strategy/alike.hpp"
#include "model/strategy/compose.hpp"
#include "program_json.hpp"

namespace seqplan {
namespace {

// CBC, which a tiling may call, installs its own handler of Ctrl-C. This gives Python's back.
class KeptInterrupt : boost::noncopyable {
 public:
  KeptInterrupt() { sigaction(SIGINT, nullptr, &action_); }
  ~KeptInterrupt() { sigaction(SIGINT, &action_, nullptr); }

 private:
  struct sigaction action_{};
};

Schedule schedule_of(const Scenario& scenario) {
  if (scenario.tiling.degree == 1) return make_schedule(scenario);
  const KeptInterrupt kept;
  return make_schedule(scenario);
}

std::vector<int> ranks_of(Group group) {
  std::vector<int> ranks(group.size);
  for (int index = 0; index < group.size; ++index) ranks[index] = group.rank(index);
  return ranks;
}

}  // namespace

AttentionJob::AttentionJob(const std::string& path, const std::optional<std::string>& text,
                           const std::vector<std::string>& assignments, bool open) {
  const std::string document = text ? *text : read_text_file(path);
  const LayoutIs layout = open ? LayoutIs::open : LayoutIs::fixed;
  const Scenario whole = text ? parse_generated_scenario(document, path, assignments, layout)
                              : parse_scenario(document, path, assignments, layout);
  if (whole.workload.serves())
    throw InputError(path + R"(: workload.kind: serving has two attentions; choose "prefill" or "decode")");
  if (const std::optional<std::string> why = why_no_schedule(whole.model)) throw InputError(*why);
  scenario_ = whole.in_costliest_layer();
  // The caller brings each step's documents.
  scenario_.data.lengths.reset();
  scenario_.batching = {};

  Entries entries = parse_toml(document, path);
  for (const std::string& assignment : assignments)
    std::ranges::move(parse_assignment(assignment), std::back_inserter(entries));
  for (const Entry& entry : entries) {
    if (whole.given.contains(entry.key)) given_[entry.key] = to_bare_text(entry.value);
  }
}

AttentionJob AttentionJob::with_documents(const std::vector<Count>& lengths) const {
  AttentionJob job = *this;
  Scenario& scenario = job.scenario_;
  const Count tokens = std::reduce(lengths.begin(), lengths.end());
  if (tokens <= scenario.workload.cached_tokens) {
    throw InputError(fmt::format("the documents have {} tokens, which leaves none after workload.cached_tokens, {}",
                                 tokens, scenario.workload.cached_tokens));
  }
  scenario.mask.documents = lengths.size() > 1 ? lengths : std::vector<Count>{};
  scenario.mask.document_length.reset();
  scenario.workload.seq_len = tokens - scenario.workload.cached_tokens;
  std::vector<Mistake> mistakes;
  for (const auto& conflicts : {job_conflicts(scenario), layout_conflicts(scenario)}) {
    for (const Conflict& conflict : conflicts) mistakes.push_back(mistake_of(scenario, conflict));
  }
  if (!mistakes.empty()) throw InputError(std::move(mistakes));
  return job;
}

std::string AttentionJob::facts() const {
  const Attention attention = scenario_.attention();
  const Mask& mask = attention.mask;
  const nlohmann::json facts{{"batch", attention.batch},
                             {"heads", attention.heads / scenario_.dcp_in_attention()},
                             {"kv_heads", attention.kv_heads},
                             {"head_dim", attention.head_dim},
                             {"v_head_dim", attention.v_head_dim},
                             {"dtype", name_of(attention.dtype)},
                             {"cached_tokens", attention.cached_tokens},
                             {"tokens", mask.positions()},
                             {"text_tokens", mask.text_tokens},
                             {"causal", mask.causal},
                             {"window", mask.window.value_or(0)},
                             {"document_ends", mask.document_ends},
                             {"tables", mask.tables},
                             {"is_sparse", mask.is_sparse()},
                             {"kind", name_of(scenario_.workload.kind)},
                             {"kernel", given_.contains("software.kernel") ? scenario_.kernel() : ""},
                             {"ranks", scenario_.attention_ranks()},
                             {"is_tiling", scenario_.tiling.degree > 1},
                             {"asks_for_tiling", scenario_.tiling.asked_for},
                             {"given", given_}};
  return facts.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

std::vector<std::vector<int>> AttentionJob::channels(int rank) const {
  const std::vector alone{rank};
  if (const int dcp = scenario_.dcp_in_attention(); dcp > 1) return {alone, ranks_of({.size = dcp}), alone};
  const RankGrid grid(scenario_);
  const std::vector<int> ring = ranks_of(grid.ring_of(rank));
  const bool has_outer_ring = scenario_.tiling.degree > 1 || scenario_.ring_in_force().inner.has_value();
  return {ranks_of(grid.ulysses_of(rank)), ring, has_outer_ring ? ring : alone};
}

std::vector<std::string> AttentionJob::programs(const std::vector<int>& ranks, bool proves) const {
  const Schedule schedule = schedule_of(scenario_);
  if (proves) {
    if (const std::vector<Fault> faults = check(schedule.attention, schedule.all_programs()); !faults.empty())
      throw std::logic_error("the schedule is wrong: " + faults.front().message);
  }
  std::vector<std::string> texts;
  texts.reserve(ranks.size());
  for (const int rank : ranks) texts.push_back(program_json(schedule.program(rank), schedule.attention).dump());
  return texts;
}

}  // namespace seqplan
