#include "model/strategy/circle.hpp"

namespace seqplan {
namespace {

void add_messages(std::vector<Message>& messages, const Block& block, int peer) {
  if (messages.empty()) messages.reserve(block.size());
  for (const View& view : block) messages.push_back({view, peer});
}

// Posts the hop after `step`, and returns the block that it will bring.
Block pass_on(ProgramBuilder& program, const Circle& circle, const Block& held, int step) {
  if (step + 1 == circle.group.size) return {};
  Exchange hop{.group = circle.group};
  if (circle.hops(circle.start_of(step)) > step) {
    add_messages(hop.sends, held, circle.group.rank(circle.member(circle.index, 1)));
  }
  Block arriving;
  if (const int start = circle.start_of(step + 1); circle.hops(start) > step) {
    const Tokens tokens = circle.tokens(start);
    for (const View& like : circle.labels) {
      arriving.push_back(program.buffer(program.role(like), program.dtype(like), program.heads(like), tokens));
    }
    add_messages(hop.receives, arriving, circle.group.rank(circle.member(circle.index, -1)));
  }
  program.post(program.role(circle.labels.front()) == Role::q ? "Q hop" : "KV hop", circle.channel, std::move(hop));
  return arriving;
}

// The sums of dK and dV that follow the blocks round the circle.
class TravellingGradients {
 public:
  TravellingGradients(ProgramBuilder& program, const Circle& circle, GradientRoute route, Dtype wire)
      : program_(program), circle_(circle), route_(route), wire_(wire) {}

  void after_visit(const Block& held, const KvShares& shares, int step) {
    const int self = circle_.index;
    if (!travels(self, step) && step == 0) home_ = shares;
    // A sum that cuts across to its owner waits its turn if the owner also receives one from its neighbour.
    Exchange hop{.group = circle_.group};
    Exchange second_hop = hop;
    const auto hop_home_to = [&](int owner) -> Exchange& { return is_passed_to(owner, step) ? second_hop : hop; };

    if (const int start = circle_.start_of(step); travels(start, step)) {
      const Block sum = add_to_arrived(held, shares);
      if (step < circle_.hops(start)) {
        add_messages(hop.sends, sum, circle_.group.rank(circle_.member(self, 1)));
      } else if (route_ == GradientRoute::reverse) {
        arrive_home(sum);
      } else {
        add_messages(hop_home_to(start).sends, sum, circle_.group.rank(start));
      }
    }
    arrived_ = is_passed_to(self, step) ? receive(hop, circle_.start_of(step + 1), circle_.member(self, -1)) : Block{};
    if (travels(self, step) && step == circle_.hops(self) && route_ != GradientRoute::reverse) {
      arrive_home(receive(hop_home_to(self), self, circle_.member(self, step)));
    }
    program_.post("dK/dV hop", circle_.channel, std::move(hop));
    program_.post("dK/dV hop", circle_.channel, std::move(second_hop));
  }

  [[nodiscard]] const KvShares& home() const { return home_; }

 private:
  // On the shortest route a rank keeps its share of its own block's gradient, which saves a hop.
  [[nodiscard]] bool travels(int start, int step) const {
    const int hops = circle_.hops(start);
    return hops > 0 && step <= hops && (step > 0 || route_ != GradientRoute::shortest);
  }

  [[nodiscard]] bool is_passed_to(int member, int step) const {
    const int start = circle_.member(member, -step - 1);
    return travels(start, step) && step < circle_.hops(start);
  }

  Block add_to_arrived(const Block& held, const KvShares& shares) {
    RunningSum dk(program_, held[0], Role::dk, wire_);
    RunningSum dv(program_, held[1], Role::dv, wire_);
    if (!arrived_.empty()) {
      dk.resume(arrived_[0]);
      dv.resume(arrived_[1]);
    }
    for (const KvShare& share : shares) {
      dk.add({share.gradients.k, share.rows});
      dv.add({share.gradients.v, share.rows});
    }
    return {dk.total(), dv.total()};
  }

  Block receive(Exchange& hop, int start, int sender) {
    const View dk = program_.buffer(Role::dk, wire_, program_.heads(circle_.labels.front()), circle_.tokens(start));
    Block sum{dk, program_.buffer_like(dk, Role::dv, wire_)};
    add_messages(hop.receives, sum, circle_.group.rank(sender));
    return sum;
  }

  void arrive_home(const Block& sum) { home_.push_back({{sum[0], sum[1]}, sum[0].rows}); }

  ProgramBuilder& program_;
  const Circle& circle_;
  GradientRoute route_;
  Dtype wire_;
  Block arrived_;
  KvShares home_;
};

}  // namespace

void circulate(ProgramBuilder& program, const Circle& circle, Block first,
               const std::function<void(const Block&, int step)>& visit) {
  Block held = std::move(first);
  for (int step = 0; step < circle.group.size; ++step) {
    Block arriving = pass_on(program, circle, held, step);
    visit(held, step);
    held = std::move(arriving);
  }
}

KvShares circulate_with_gradients(ProgramBuilder& program, const Circle& circle, Block first, GradientRoute route,
                                  Dtype wire, const std::function<KvShares(const Block&, int step)>& visit) {
  TravellingGradients gradients(program, circle, route, wire);
  circulate(program, circle, std::move(first),
            [&](const Block& held, int step) { gradients.after_visit(held, visit(held, step), step); });
  return gradients.home();
}

}  // namespace seqplan
