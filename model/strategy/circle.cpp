#include "model/strategy/circle.hpp"

namespace seqplan {
namespace {

void add_messages(std::vector<Message>& messages, const Block& block, int peer) {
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
    if (!travels(circle_.index, step) && step == 0) home_ = shares;
    Exchange hop{.group = circle_.group};
    if (const int start = circle_.start_of(step); travels(start, step)) {
      const Block sum = add_to_arrived(held, shares);
      const bool last_visit = step == circle_.hops(start);
      if (last_visit && route_ == GradientRoute::reverse) {
        arrive_home(sum);
      } else {
        add_messages(hop.sends, sum, circle_.group.rank(last_visit ? start : circle_.member(circle_.index, 1)));
      }
    }
    arrived_.clear();
    if (const int start = circle_.start_of(step + 1); travels(start, step) && step < circle_.hops(start)) {
      arrived_ = receive(hop, start, circle_.member(circle_.index, -1));
    }
    if (travels(circle_.index, step) && step == circle_.hops(circle_.index) && route_ != GradientRoute::reverse) {
      arrive_home(receive(hop, circle_.index, circle_.member(circle_.index, step)));
    }
    program_.post("dK/dV hop", circle_.channel, std::move(hop));
  }

  [[nodiscard]] const KvShares& home() const { return home_; }

 private:
  // On the shortest route a rank keeps its share of its own block's gradient, which saves a hop.
  [[nodiscard]] bool travels(int start, int step) const {
    const int hops = circle_.hops(start);
    return hops > 0 && step <= hops && (step > 0 || route_ != GradientRoute::shortest);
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
    const Heads heads = program_.heads(circle_.labels.front());
    const Tokens tokens = circle_.tokens(start);
    Block sum{program_.buffer(Role::dk, wire_, heads, tokens), program_.buffer(Role::dv, wire_, heads, tokens)};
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
