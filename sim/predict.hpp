// From a scenario to its time, overlap and memory.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "sim/breakdown.hpp"

namespace seqplan {

enum class Engine : std::uint8_t { analytical, event };

constexpr std::string_view name_of(Engine engine) { return engine == Engine::event ? "event" : "analytical"; }

// In operations, over the ranks that the engine times. `auto` takes the event engine up to the first.
constexpr Count largest_for_auto_event = 200'000;
constexpr Count largest_schedule = 12'000'000;

Engine default_engine(const Scenario& scenario);
Count operations_to_time(const Scenario& scenario, Engine engine);

struct Simulation {
  PricedRanks ranks;
  Timeline timeline;
  std::vector<std::string> link_caveats;  // of the links that it used
};

// The analytical engine times one rank of each class unless it is asked for all. The event engine always times all.
enum class Ranks : std::uint8_t { one_of_each_class, all };

// Throws InputError if the schedule is too large.
Simulation simulate(const Scenario& scenario, Engine engine, Ranks ranks = Ranks::one_of_each_class);

struct MemoryPart {
  std::string name;
  Bytes size;
};

// On the fullest GPU.
struct Memory {
  std::vector<MemoryPart> parts;
  Bytes peak;
  Bytes capacity;

  [[nodiscard]] bool fits() const { return peak <= capacity; }
};

Memory memory_of(const Scenario& scenario, const PricedRanks& ranks);

// Every unmasked pair at the peak, spread evenly over the GPUs.
Seconds flop_floor(const Scenario& scenario);

struct Prediction {
  Engine engine = Engine::analytical;
  Count gpus = 1;
  Count padded_seq_len = 0;
  Breakdown breakdown;
  Seconds floor;
  CriticalPath critical_path;
  std::array<PassSummary, 2> passes;  // by Pass
  Memory memory;
  double tokens_per_s = 0;
  double mfu = 0;
  std::optional<double> cost;
  std::vector<std::string> flags;
  std::vector<std::string> notes;

  [[nodiscard]] Seconds time() const { return breakdown.time; }

  // The part of the time that a resource holds the GPU back: it is on the critical path, and no kernel runs.
  [[nodiscard]] double share_of(Resource resource) const;
  // The resource with the largest share.
  [[nodiscard]] Resource bound() const;
};

Prediction summarise(const Scenario& scenario, Engine engine, const Simulation& simulation);

inline Prediction predict(const Scenario& scenario, Engine engine) {
  return summarise(scenario, engine, simulate(scenario, engine));
}

}  // namespace seqplan
