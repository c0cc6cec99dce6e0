// Follows verl 0.9.1: balance_batch in sft_trainer_ray.py, and rearrange_micro_batches in seqlen_balancing.py.
#include <algorithm>
#include <boost/sort/pdqsort/pdqsort.hpp>
#include <cstdint>
#include <functional>
#include <numeric>
#include <utility>

#include "model/data/differencing.hpp"
#include "model/data/packers.hpp"

namespace seqplan {
namespace {

// verl's estimate, for a hidden size of 4096.
std::uint64_t work_of(Count length) { return static_cast<std::uint64_t>((24'576 + length) * length); }

std::vector<Weighted> by_ascending_work(std::span<const Count> documents) {
  // Work grows with the length, and a length and an id in one word sort several times quicker than a pair does.
  std::vector<Count> order(documents.size());
  for (Count id = 0; id < std::ssize(order); ++id) order[id] = documents[id] << 32 | id;
  boost::sort::pdqsort_branchless(order.begin(), order.end());
  std::vector<Weighted> items(order.size());
  std::ranges::transform(order, items.begin(),
                         [](Count key) { return Weighted{work_of(key >> 32), static_cast<int>(key)}; });
  return items;
}

// The first goes to one end, the second to the other, and so on inwards.
template <class T>
std::vector<T> from_both_ends(std::vector<T> items) {
  std::vector<T> ordered(items.size());
  for (std::size_t next = 0; next < items.size(); ++next)
    ordered[next % 2 == 0 ? next / 2 : items.size() - 1 - next / 2] = std::move(items[next]);
  return ordered;
}

std::vector<std::vector<Count>> deal_to_replicas(std::span<const Count> documents, const PackingRules& rules) {
  std::vector<std::vector<Count>> replicas(rules.dp);
  for (std::vector<Count>& replica : replicas) replica.reserve(ceil_div(std::ssize(documents), rules.dp));
  if (rules.balance == Balance::arrival) {
    for (std::size_t next = 0; next < documents.size(); ++next) replicas[next % rules.dp].push_back(documents[next]);
    return replicas;
  }
  const std::vector<Weighted> items = by_ascending_work(documents);
  const std::vector<int> replica_of = split_by_differencing(items, rules.dp, true);
  for (const Weighted& item : items) replicas[replica_of[item.id]].push_back(documents[item.id]);
  for (std::vector<Count>& replica : replicas) replica = from_both_ends(std::move(replica));
  return replicas;
}

class ReplicaBatch {
 public:
  ReplicaBatch(std::vector<Count> documents, Count multiple)
      : documents_(std::move(documents)), items_(by_ascending_work(documents_)), padded_(documents_) {
    if (multiple == 1) return;
    for (Count& length : padded_) length = round_up(length, multiple);
  }

  [[nodiscard]] Count tokens() const { return std::reduce(padded_.begin(), padded_.end()); }

  // Splits its documents into that many micro-batches, and returns whether each is within the capacity.
  bool split(int micro_batches, Count capacity) {
    micro_batch_of_ = split_by_differencing(items_, micro_batches, false);
    std::vector<Count> tokens(micro_batches);
    for (std::size_t id = 0; id < padded_.size(); ++id) tokens[micro_batch_of_[id]] += padded_[id];
    return micro_batches >= std::ssize(padded_) || std::ranges::max(tokens) <= capacity;
  }

  // The heaviest micro-batch goes in the middle, where it adds least to a pipeline's bubble.
  void add_to(PackedStep& step, int ranks) const {
    struct MicroBatch {
      std::pair<std::uint64_t, std::size_t> work_and_first_id;
      std::vector<Count> documents;
    };
    std::vector<MicroBatch> all(step.size());
    for (MicroBatch& each : all) each.documents.reserve(documents_.size() / all.size());
    for (std::size_t id = 0; id < documents_.size(); ++id) {
      auto& [order, documents] = all[micro_batch_of_[id]];
      order = {order.first + work_of(documents_[id]), documents.empty() ? id : order.second};
      documents.push_back(documents_[id]);
    }
    std::ranges::sort(all, std::greater(), &MicroBatch::work_and_first_id);
    const std::size_t middle = (all.size() - 1) / 2;
    for (std::size_t next = 0; next < all.size(); ++next) {
      const std::size_t place = next % 2 == 0 ? middle - next / 2 : middle + 1 + next / 2;
      step[place].push_back({std::move(all[next].documents), ranks});
    }
  }

 private:
  std::vector<Count> documents_;
  std::vector<Weighted> items_;
  std::vector<Count> padded_;
  std::vector<int> micro_batch_of_;
};

}  // namespace

PackedStep pack_by_work(std::span<const Count> documents, const PackingRules& rules) {
  const Count capacity = rules.token_budget * rules.cp;
  const Count multiple = rules.micro_batch_multiple;
  std::vector<ReplicaBatch> replicas;
  Count micro_batches = 1;
  for (std::vector<Count>& dealt : deal_to_replicas(documents, rules)) {
    const Count tokens = replicas.emplace_back(std::move(dealt), rules.document_multiple).tokens();
    micro_batches = std::max(micro_batches, ceil_div(tokens, capacity));
  }
  micro_batches = round_up(micro_batches, multiple);

  // Equal work is not equal tokens, so verl adds micro-batches until all of every replica's are within the budget.
  // It adds one at a time. From 64 on we add a 32nd, or a large step would take minutes.
  for (std::size_t replica = 0, fitting = 0; fitting < replicas.size();) {
    if (replicas[replica].split(static_cast<int>(micro_batches), capacity)) {
      ++fitting;
      replica = (replica + 1) % replicas.size();
    } else {
      fitting = 0;
      micro_batches += round_up(std::max<Count>(1, micro_batches / 32), multiple);
    }
  }

  PackedStep step(micro_batches);
  for (const ReplicaBatch& replica : replicas) replica.add_to(step, rules.cp);
  return step;
}

}  // namespace seqplan
