// The price of a GPU-hour on machines that are bought.
#pragma once

#include <optional>
#include <vector>

#include "model/scenario/rules.hpp"

namespace seqplan {

// A node's price is spread evenly over the hours that it works in its life, without interest, and its power is added.
double owned_price_per_gpu_hour(const Cluster& cluster);

// The price of a node at which a GPU-hour costs that much. Nothing if its power alone costs more.
std::optional<double> node_price_for(const Cluster& cluster, double price_per_gpu_hour);

// Fills in cluster.price_per_gpu_hour from a purchase price, if there is one.
std::vector<Conflict> settle_price(Scenario& scenario);

}  // namespace seqplan
