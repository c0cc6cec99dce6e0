#include <iostream>

#include "model/scenario/load.hpp"
#include "sim/predict.hpp"

int main() {
  const seqplan::Scenario scenario = seqplan::load_scenario("job.toml", {"ring.degree=16"}, seqplan::LayoutIs::fixed);
  const seqplan::Prediction prediction = seqplan::predict(scenario, seqplan::Engine::event);
  std::cout << prediction.gpus << " GPUs take " << prediction.time().value() << " s\n";
}
