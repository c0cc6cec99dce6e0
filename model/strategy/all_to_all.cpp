#include "model/strategy/all_to_all.hpp"

namespace seqplan {

// The circle method: members whose numbers add up to the round's meet. The one that would meet itself rests, or meets
// the last member, who stands outside the circle when the count is even.
std::optional<int> partner_of(int member, int round, int members) {
  const int circle = round_count(members);
  if (member == circle) return round;
  const int partner = (2 * round - member + circle) % circle;
  if (partner != member) return partner;
  return circle < members ? std::optional(circle) : std::nullopt;
}

void AllToAll::post(ProgramBuilder& program, std::string_view name,
                    const std::vector<std::pair<View, View>>& tensors) const {
  if (exchange == UlyssesExchange::all_to_all) {
    program.post(name, Stream::ulysses, Pattern::all_to_all, group, tensors);
    return;
  }
  const int self = group.index_of(program.rank());
  const auto add = [&](Exchange& sending, Exchange& receiving, int member) {
    for (const auto& [send, receive] : tensors) {
      sending.sends.push_back({program.part(send, member, group.size), group.rank(member)});
      receiving.receives.push_back({program.part(receive, member, group.size), group.rank(member)});
    }
  };
  for (int round = 0; round < round_count(group.size); ++round) {
    Exchange first{.group = group, .stacked = true};
    Exchange second{.group = group, .stacked = true};
    if (round == 0) add(first, first, self);
    if (const std::optional<int> partner = partner_of(self, round, group.size)) {
      // Ungrouped, the lower rank sends first and the higher one receives first; anything else would deadlock.
      add(ungrouped_pairs && self > *partner ? second : first, ungrouped_pairs && self < *partner ? second : first,
          *partner);
    }
    program.post(name, Stream::ulysses, std::move(first));
    program.post(name, Stream::ulysses, std::move(second));
  }
}

}  // namespace seqplan
