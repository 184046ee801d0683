#include "regraft/passes/precision/partition.h"

#include <algorithm>
#include <limits>

#include <boost/graph/adjacency_list.hpp>
#include <boost/graph/boykov_kolmogorov_max_flow.hpp>

namespace regraft::passes::precision {
namespace {

using Edge = boost::adjacency_list_traits<boost::vecS, boost::vecS, boost::directedS>::edge_descriptor;

struct Flow {
  int64_t capacity = 0;
  int64_t residual = 0;
  Edge reverse;
};

using Network = boost::adjacency_list<boost::vecS, boost::vecS, boost::directedS, boost::no_property, Flow>;

}  // namespace

void Partition::tie(std::vector<size_t> items, int64_t cost) {
  std::ranges::sort(items);
  items.erase(std::ranges::unique(items).begin(), items.end());
  // With both sides among them, the cost is paid whatever the others do.
  if (items.size() < 2 || items[1] == kRight) return;
  if (items.size() == 2) return arcs_.push_back({items[0], items[1], cost, cost});
  // Every way from one item to another passes one arc.
  const size_t entry = vertex_count_++;
  const size_t exit = vertex_count_++;
  constexpr int64_t kUnlimited = std::numeric_limits<int64_t>::max() / 4;
  arcs_.push_back({entry, exit, cost, 0});
  for (const size_t item : items) {
    arcs_.push_back({item, entry, kUnlimited, 0});
    arcs_.push_back({exit, item, kUnlimited, 0});
  }
}

std::vector<bool> Partition::left_side() const {
  Network network(vertex_count_);
  for (const auto& [from, to, capacity, capacity_back] : arcs_) {
    const Edge forth = add_edge(from, to, {capacity}, network).first;
    const Edge back = add_edge(to, from, {capacity_back, 0, forth}, network).first;
    network[forth].reverse = back;
  }
  std::vector<boost::default_color_type> colors(vertex_count_);
  boost::boykov_kolmogorov_max_flow(network, get(&Flow::capacity, network), get(&Flow::residual, network),
                                    get(&Flow::reverse, network), colors.data(), get(boost::vertex_index, network),
                                    kLeft, kRight);
  std::vector<bool> is_left(vertex_count_);
  for (size_t k = 0; k < vertex_count_; ++k) is_left[k] = colors[k] == boost::black_color;
  return is_left;
}

}  // namespace regraft::passes::precision
