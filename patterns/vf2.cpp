#include "regraft/patterns/vf2.h"

#include <numeric>
#include <unordered_map>

#include <boost/graph/adjacency_list.hpp>
#include <boost/graph/vf2_sub_graph_iso.hpp>
#include <boost/iterator/counting_iterator.hpp>
#include <boost/iterator/iterator_facade.hpp>

namespace regraft::bgl {

// Some nodes of a graph, as Boost.Graph wants to see them. The edges are the graph's own uses.
class View {
 public:
  enum class Walk { In, Out, All };

  class EdgeIterator : public boost::iterator_facade<EdgeIterator, const Use*, std::forward_iterator_tag, const Use*> {
   public:
    EdgeIterator() = default;
    EdgeIterator(const View& view, Walk walk, size_t vertex) : view_(&view), walk_(walk), vertex_(vertex) {
      increment();
    }

    const Use* dereference() const { return use_; }
    bool equal(const EdgeIterator& other) const { return use_ == other.use_; }
    void increment() {
      do {
        use_ = walk_ == Walk::Out ? next_reader() : next_input();
      } while (use_ && !view_->holds(*use_));
    }

   private:
    const Use* next_reader() {
      const auto outputs = view_->nodes[vertex_]->outputs();
      const Use* next = use_ ? use_->next() : nullptr;
      while (!next && slot_ < outputs.size()) next = outputs[slot_++]->uses().first();
      return next;
    }

    const Use* next_input() {
      for (; vertex_ < view_->nodes.size(); ++vertex_, slot_ = 0) {
        const auto inputs = view_->nodes[vertex_]->inputs();
        if (slot_ < inputs.size()) return inputs[slot_++];
        if (walk_ == Walk::In) break;
      }
      return nullptr;
    }

    const View* view_ = nullptr;
    Walk walk_ = Walk::All;
    size_t vertex_ = 0;
    size_t slot_ = 0;
    const Use* use_ = nullptr;
  };

  struct Traversal : boost::bidirectional_graph_tag, boost::vertex_list_graph_tag, boost::edge_list_graph_tag {};

  using vertex_descriptor = size_t;
  using edge_descriptor = const Use*;
  using vertex_iterator = boost::counting_iterator<size_t>;
  using edge_iterator = EdgeIterator;
  using in_edge_iterator = EdgeIterator;
  using out_edge_iterator = EdgeIterator;
  using directed_category = boost::bidirectional_tag;
  using edge_parallel_category = boost::allow_parallel_edge_tag;
  using traversal_category = Traversal;
  using vertices_size_type = size_t;
  using edges_size_type = size_t;
  using degree_size_type = size_t;

  explicit View(std::span<Node* const> members) : nodes(members) {
    for (size_t k = 0; k < nodes.size(); ++k) vertex_of.emplace(nodes[k], k);
  }

  static size_t null_vertex() { return static_cast<size_t>(-1); }
  bool holds(const Use& use) const {
    return use.value() && vertex_of.contains(use.user()) && vertex_of.contains(use.value()->producer());
  }
  std::pair<EdgeIterator, EdgeIterator> walk(Walk walk, size_t vertex) const { return {{*this, walk, vertex}, {}}; }

  std::span<Node* const> nodes;
  std::unordered_map<const Node*, size_t> vertex_of;
};

using Edges = std::pair<View::EdgeIterator, View::EdgeIterator>;

inline size_t length(const Edges& range) { return std::distance(range.first, range.second); }

inline size_t num_vertices(const View& view) { return view.nodes.size(); }
inline std::pair<View::vertex_iterator, View::vertex_iterator> vertices(const View& view) {
  return {0, view.nodes.size()};
}
inline size_t source(const Use* use, const View& view) { return view.vertex_of.at(use->value()->producer()); }
inline size_t target(const Use* use, const View& view) { return view.vertex_of.at(use->user()); }
inline Edges edges(const View& view) { return view.walk(View::Walk::All, 0); }
inline Edges in_edges(size_t vertex, const View& view) { return view.walk(View::Walk::In, vertex); }
inline Edges out_edges(size_t vertex, const View& view) { return view.walk(View::Walk::Out, vertex); }
inline size_t num_edges(const View& view) { return length(edges(view)); }
inline size_t in_degree(size_t vertex, const View& view) { return length(in_edges(vertex, view)); }
inline size_t out_degree(size_t vertex, const View& view) { return length(out_edges(vertex, view)); }
inline size_t degree(size_t vertex, const View& view) { return in_degree(vertex, view) + out_degree(vertex, view); }

inline std::pair<const Use*, bool> edge(size_t from, size_t to, const View& view) {
  for (const Use* use : boost::make_iterator_range(in_edges(to, view))) {
    if (source(use, view) == from) return {use, true};
  }
  return {nullptr, false};
}

}  // namespace regraft::bgl

namespace regraft {

bool for_each_embedding(const Sketch& sketch, std::span<Node* const> nodes,
                        const std::function<bool(std::span<Node* const>)>& visit) {
  using Small = boost::adjacency_list<boost::vecS, boost::vecS, boost::bidirectionalS, boost::no_property, size_t>;
  Small small(sketch.vertex_count);
  for (size_t k = 0; k < sketch.edges.size(); ++k) add_edge(sketch.edges[k].from, sketch.edges[k].to, k, small);
  std::vector<size_t> order(sketch.vertex_count);
  std::ranges::iota(order, size_t{0});

  bool is_ended = false;
  std::vector<Node*> images(sketch.vertex_count);
  const auto goes_on = [&](const auto& image_of, const auto&) {
    for (const size_t vertex : order) images[vertex] = nodes[get(image_of, vertex)];
    is_ended = visit(images);
    return !is_ended;
  };
  const auto edge_fits = [&](Small::edge_descriptor edge, const Use* use) {
    return !sketch.edge_fits || sketch.edge_fits(small[edge], *use);
  };
  const auto vertex_fits = [&](size_t vertex, size_t node) { return sketch.vertex_fits(vertex, *nodes[node]); };
  const boost::typed_identity_property_map<size_t> index;
  boost::vf2_subgraph_mono(small, bgl::View(nodes), goes_on, index, index, order, edge_fits, vertex_fits);
  return is_ended;
}

}  // namespace regraft
