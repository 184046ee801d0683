#pragma once

#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "regraft/core/graph.h"

namespace regraft {

// A one-to-one map between the parts of two graphs, A and B. Pairing two values pairs all that they come from: operands
// are ordered, so that takes no search. Constants are labels on their uses, and are not paired.
class Pairing {
 public:
  struct Options {
    bool ignore_constant_placement = false;
    // Otherwise slice and invariant ports are paired by how their parameters are used.
    bool ports_by_position = false;
  };

  // A state to go back to.
  struct Mark {
    size_t links = 0;
    size_t faults = 0;
    size_t owners = 0;
  };

  explicit Pairing(Options options) : options_(options) {}

  // Takes two parts to be the same, unchecked.
  void link(const void* a, const void* b);
  // `where` starts the line that reports a difference.
  void pair(const Value* a, const Value* b, const std::string& where);
  void pair(const Node& a, const Node& b);
  void pair(const Port& a, const Port& b);
  // Without their inputs.
  void pair_bodies(const Node& a, const Node& b);

  // Keeps what `attempt` pairs only if that shows no difference.
  template <class Attempt>
  bool succeeds(const Attempt& attempt) {
    const Mark mark{trail_.size(), faults_.size(), owners_.size()};
    attempt();
    if (faults_.size() == mark.faults) return true;
    go_back(mark);
    return false;
  }

  bool is_paired(const void* part, size_t side) const { return partners_[side].contains(part); }
  // For a paired value, the one of the pair that is in A.
  const Value* representative(const Value* value, size_t side) const;
  // Null unless the value counts as a constant.
  const Tensor* constant(const Value* value) const;
  bool same_constant(const Tensor& a, const Tensor& b);
  // Whether the port's place among the others means nothing.
  bool is_loose(const Port& port) const;
  // Paired nodes with bodies wait in a list until their leftovers are paired too.
  size_t open_owner_count() const { return owners_.size(); }
  // Of those from position `first` on.
  std::pair<const Node*, const Node*> take_innermost_owner(size_t first);

  const Options& options() const { return options_; }
  const std::vector<std::string>& faults() const { return faults_; }
  void report(std::string fault) { faults_.push_back(std::move(fault)); }

 private:
  // Two values still to be paired, and the node of A that reads the first.
  struct Task {
    const Value* a;
    const Value* b;
    const Node* reader;
    std::string_view part;
    size_t index;
  };

  void drain();
  bool take_values(const Value* a, const Value* b);
  // Each returns what is wrong, or nothing.
  std::string take_nodes(const Node& a, const Node& b);
  std::string take_bodies(const Node& a, const Node& b);
  std::string take_ports(const Port& a, const Port& b);
  std::string take_interfaces(const Graph& a, const Graph& b);
  void go_back(const Mark& mark);

  Options options_;
  // The node whose inputs are not to be followed.
  const Node* boundary_ = nullptr;
  std::unordered_map<const void*, const void*> partners_[2];
  std::vector<const void*> trail_;
  std::vector<Task> tasks_;
  std::vector<std::pair<const Node*, const Node*>> owners_;
  std::map<std::pair<const void*, const void*>, bool> same_storage_;
  std::vector<std::string> faults_;
};

// Whether two declared types are the same, or one is not declared.
bool agree(const Type& a, const Type& b);
// "attribute axis is 0 in the first and 1 in the second"
std::string contrast(std::string_view what, std::string_view a, std::string_view b);
// The same for two tensors, with the first element that differs if they are large.
std::string contrast(std::string_view what, const Tensor& a, const Tensor& b);

// Pairs what no result leads to, in the two graphs (if given) and in all paired bodies: nodes that nothing uses, and
// unused ports. What finds no partner is reported.
void pair_leftovers(Pairing& pairing, const Graph* a, const Graph* b);

}  // namespace regraft
