#include "model/tiling/integer_program.hpp"

#include <CbcEventHandler.hpp>
#include <CbcHeuristicDiveCoefficient.hpp>
#include <CbcHeuristicFPump.hpp>
#include <CbcHeuristicRINS.hpp>
#include <CbcModel.hpp>
#include <CbcStrategy.hpp>
#include <ClpEventHandler.hpp>
#include <CoinPackedMatrix.hpp>
#include <CoinTime.hpp>
#include <OsiClpSolverInterface.hpp>
#include <algorithm>
#include <mutex>

#include "model/base/watcher.hpp"

namespace seqplan::tiling {
namespace {

bool is_asked_to_stop() {
  Watcher* watcher = WorkContext::current().watcher;
  return watcher != nullptr && watcher->wants_to_stop();
}

// These two make the solvers return early, since an exception must not unwind them. Each solver keeps a clone.
class SimplexStopper : public ClpEventHandler {
 public:
  explicit SimplexStopper(bool& stopped) : stopped_(&stopped) {}

  int event(Event what) override {
    constexpr int go_on = -1;
    if (what != endOfIteration) return ClpEventHandler::event(what);
    *stopped_ = *stopped_ || is_asked_to_stop();
    return *stopped_ ? 0 : go_on;
  }
  [[nodiscard]] ClpEventHandler* clone() const override { return new SimplexStopper(*this); }

 private:
  bool* stopped_;
};

class BranchingStopper : public CbcEventHandler {
 public:
  explicit BranchingStopper(bool& stopped) : stopped_(&stopped) {}

  using CbcEventHandler::event;
  CbcAction event(CbcEvent what) override {
    *stopped_ = *stopped_ || is_asked_to_stop();
    return *stopped_ && what == node ? stop : noAction;
  }
  [[nodiscard]] CbcEventHandler* clone() const override { return new BranchingStopper(*this); }

 private:
  bool* stopped_;
};

}  // namespace

IntegerProgram::Result IntegerProgram::solve(const Goal& goal) const {
  // CBC's libraries keep some state in static variables.
  static std::mutex one_at_a_time;
  const std::scoped_lock lock(one_at_a_time);
  const double deadline = CoinCpuTime() + goal.time_limit.value();
  const auto seconds_left = [&] { return deadline - CoinCpuTime(); };

  const auto count = static_cast<int>(variables_.size());
  std::vector<int> row_of;
  std::vector<int> column_of;
  std::vector<double> factors;
  std::vector<double> row_least;
  std::vector<double> row_most;
  for (const Row& row : rows_) {
    for (const Term& term : row.sum) {
      row_of.push_back(static_cast<int>(row_least.size()));
      column_of.push_back(term.variable);
      factors.push_back(term.factor);
    }
    row_least.push_back(row.least);
    row_most.push_back(row.is_equation ? row.least : COIN_DBL_MAX);
  }
  CoinPackedMatrix matrix(true, row_of.data(), column_of.data(), factors.data(), static_cast<int>(factors.size()));
  matrix.setDimensions(static_cast<int>(rows_.size()), count);

  bool stopped = false;
  const SimplexStopper simplex_stopper(stopped);
  const BranchingStopper branching_stopper(stopped);
  OsiClpSolverInterface relaxation;
  relaxation.getModelPtr()->passInEventHandler(&simplex_stopper);
  relaxation.messageHandler()->setLogLevel(0);
  relaxation.loadProblem(matrix, nullptr, nullptr, nullptr, row_least.data(), row_most.data());
  relaxation.setObjCoeff(goal.variable, 1);
  std::vector<double> start;
  for (int index = 0; index < count; ++index) {
    relaxation.setColBounds(index, variables_[index].least, variables_[index].most);
    if (variables_[index].is_integer) relaxation.setInteger(index);
    start.push_back(variables_[index].start);
  }

  // CBC's own limit does not cover the first relaxation. Later ones must finish, or it would take them for infeasible.
  const double least = variables_[goal.variable].least;
  relaxation.getModelPtr()->setMaximumSeconds(std::max(seconds_left(), 1e-6));
  relaxation.initialSolve();
  if (stopped) throw Interrupted();
  relaxation.getModelPtr()->setMaximumSeconds(-1);
  if (!relaxation.isProvenOptimal() || seconds_left() <= 0) return {.bound = least, .timed_out = true};
  const double relaxed = relaxation.getObjValue();

  CbcModel model(relaxation);
  model.setLogLevel(0);
  model.setMaximumSeconds(seconds_left());
  model.setCutoffIncrement(goal.least_gain);
  // The default strategy has the cuts of the cbc program, but not these of its heuristics. The model copies them all.
  CbcStrategyDefault strategy;
  model.setStrategy(strategy);
  CbcHeuristicFPump pump(model);
  CbcHeuristicDiveCoefficient dive(model);
  CbcHeuristicRINS neighbourhood(model);
  if (!goal.has_start) model.addHeuristic(&pump);
  model.addHeuristic(&dive);
  model.addHeuristic(&neighbourhood);
  if (goal.has_start) {
    model.setBestSolution(start.data(), count, start[goal.variable]);
    model.setCutoff(start[goal.variable] - goal.least_gain);
  }
  model.passInEventHandler(&branching_stopper);
  model.branchAndBound();
  if (stopped) throw Interrupted();

  // Without a finished search, only the open nodes' bound is proved.
  Result result{.timed_out = model.status() != 0};
  if (const double* best = model.bestSolution()) result.values.assign(best, best + count);
  const double found = result.values.empty() ? relaxed : result.values[goal.variable];
  const double open = model.getBestPossibleObjValue();
  const double proved = open < found ? std::max(open, relaxed) : relaxed;
  result.bound = result.timed_out ? proved : found;
  return result;
}

}  // namespace seqplan::tiling
