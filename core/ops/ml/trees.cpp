// Ensembles of decision trees: TreeEnsemble, and the classifier and the regressor that came before it.

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "regraft/core/ops/math/rows.h"
#include "regraft/core/ops/ml/ml.h"

namespace regraft::ops {
namespace {

// These three are numbered as in TreeEnsemble. A leaf is no mode there.
enum class Test { AtMost, Less, AtLeast, Greater, Equal, Unequal, Member, Leaf };
enum class Aggregate { Average, Sum, Min, Max };
constexpr std::string_view kTransforms[] = {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"};

struct TreeNode {
  Test test = Test::Leaf;
  int64_t feature = 0;
  double threshold = 0;
  bool passes_nan = false;
  int64_t if_true = 0;
  int64_t if_false = 0;
  std::vector<double> members;
  // A leaf's targets and weights.
  std::vector<std::pair<int64_t, double>> votes;

  bool passes(double x) const {
    if (passes_nan && std::isnan(x)) return true;
    switch (test) {
      case Test::AtMost: return x <= threshold;
      case Test::Less: return x < threshold;
      case Test::AtLeast: return x >= threshold;
      case Test::Greater: return x > threshold;
      case Test::Equal: return x == threshold;
      case Test::Unequal: return x != threshold;
      default: return std::ranges::contains(members, x);
    }
  }
};

struct Forest {
  std::vector<TreeNode> nodes;
  Ints roots;
};

// Throws an Error if the list is too short.
auto& entry_of(auto& list, int64_t index) {
  require(index >= 0 && index < std::ssize(list), "its trees refer to entry {} of {}", index, std::size(list));
  return list[index];
}

template <class Choice>
Choice choice_named(std::string_view name, std::initializer_list<std::string_view> names) {
  require(std::ranges::contains(names, name), "'{}' is none of {}", name, join(names));
  return static_cast<Choice>(std::ranges::find(names, name) - names.begin());
}

// With their features and thresholds.
std::vector<TreeNode> tree_nodes(const Node& node, const std::string& thresholds_name) {
  const auto& features = node.attribute<Ints>("nodes_featureids");
  const std::vector<double> thresholds = numbers_attribute(node, thresholds_name);
  const auto passes_nan = node.attributes().get_or<Ints>("nodes_missing_value_tracks_true", {});
  std::vector<TreeNode> nodes(features.size());
  for (int64_t k = 0; k < std::ssize(nodes); ++k) {
    nodes[k] = {Test::Leaf, features[k], entry_of(thresholds, k), k < std::ssize(passes_nan) && passes_nan[k] != 0};
  }
  return nodes;
}

// The older ops number nodes within their trees. The attributes of the leaves' votes start with `prefix`.
Forest numbered_forest(const Node& node, const std::string& prefix) {
  const auto ints = [&](const std::string& name) -> const Ints& { return node.attribute<Ints>(name); };
  Forest forest{tree_nodes(node, "nodes_values")};
  const Ints& trees = ints("nodes_treeids");
  const Ints& numbers = ints("nodes_nodeids");
  std::map<std::pair<int64_t, int64_t>, int64_t> positions;
  for (int64_t k = 0; k < std::ssize(forest.nodes); ++k) {
    positions[{entry_of(trees, k), entry_of(numbers, k)}] = k;
    if (k == 0 || trees[k] != trees[k - 1]) forest.roots.push_back(k);
  }
  const auto position = [&](int64_t tree, int64_t number) {
    const auto found = positions.find({tree, number});
    require(found != positions.end(), "tree {} has no node {}", tree, number);
    return found->second;
  };
  const auto& modes = node.attribute<Strings>("nodes_modes");
  const Ints& if_true = ints("nodes_truenodeids");
  const Ints& if_false = ints("nodes_falsenodeids");
  for (int64_t k = 0; k < std::ssize(forest.nodes); ++k) {
    if (entry_of(modes, k) == "LEAF") continue;
    TreeNode& branch = forest.nodes[k];
    branch.test =
        choice_named<Test>(modes[k], {"BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"});
    branch.if_true = position(trees[k], entry_of(if_true, k));
    branch.if_false = position(trees[k], entry_of(if_false, k));
  }
  const std::vector<double> weights = numbers_attribute(node, prefix + "_weights");
  const Ints& leaf_trees = ints(prefix + "_treeids");
  const Ints& leaves = ints(prefix + "_nodeids");
  const Ints& targets = ints(prefix + "_ids");
  for (int64_t k = 0; k < std::ssize(weights); ++k) {
    forest.nodes[position(entry_of(leaf_trees, k), entry_of(leaves, k))].votes.emplace_back(entry_of(targets, k),
                                                                                            weights[k]);
  }
  return forest;
}

// TreeEnsemble lists its leaves apart from its branches. Here they follow them.
Forest listed_forest(const Node& node) {
  Forest forest{tree_nodes(node, "nodes_splits"), node.attribute<Ints>("tree_roots")};
  const int64_t branches = std::ssize(forest.nodes);
  const std::vector<double> weights = numbers_attribute(node, "leaf_weights");
  for (int64_t k = 0; k < std::ssize(weights); ++k) {
    forest.nodes.push_back({.votes = {{entry_of(node.attribute<Ints>("leaf_targetids"), k), weights[k]}}});
  }
  const Ints modes = node.attribute<Tensor>("nodes_modes").to_ints();
  const std::vector<double> members = numbers_attribute(node, "membership_values");
  auto member = members.begin();
  for (int64_t k = 0; k < branches; ++k) {
    const auto child = [&](std::string_view numbers, std::string_view are_leaves) {
      const int64_t number = entry_of(node.attribute<Ints>(numbers), k);
      const bool is_leaf = entry_of(node.attribute<Ints>(are_leaves), k) != 0;
      require(number >= 0 && number < (is_leaf ? std::ssize(weights) : branches), "its trees have no node {}", number);
      return is_leaf ? branches + number : number;
    };
    TreeNode& branch = forest.nodes[k];
    require(entry_of(modes, k) >= 0 && modes[k] < static_cast<int64_t>(Test::Leaf), "{} is not a mode", modes[k]);
    branch.test = static_cast<Test>(modes[k]);
    branch.if_true = child("nodes_truenodeids", "nodes_trueleafs");
    branch.if_false = child("nodes_falsenodeids", "nodes_falseleafs");
    if (branch.test != Test::Member) continue;
    for (; member != members.end() && !std::isnan(*member); ++member) branch.members.push_back(*member);
    if (member != members.end()) ++member;
  }
  return forest;
}

const TreeNode& leaf_for(const Forest& forest, int64_t root, std::span<const double> sample) {
  const TreeNode* at = &entry_of(forest.nodes, root);
  for (size_t depth = 0; at->test != Test::Leaf; ++depth) {
    require(depth < forest.nodes.size(), "a tree has a cycle");
    at = &forest.nodes[at->passes(entry_of(sample, at->feature)) ? at->if_true : at->if_false];
  }
  return *at;
}

Array<double> forest_scores(const Call& call, const Forest& forest, int64_t targets, Aggregate aggregate) {
  constexpr int64_t kUsualDepth = 16;
  require(targets > 0, "it needs a target");
  const Array<double> x = load_samples(call);
  Array<double> scores = blank<double>(call, ElementType::F32, {x.shape[0], targets});
  spend(call, {x.shape[0], std::ssize(forest.roots), kUsualDepth});
  const double share = aggregate == Aggregate::Average ? 1.0 / static_cast<double>(forest.roots.size()) : 1;
  std::vector<bool> has_vote(scores.values.size());
  for (const int64_t root : forest.roots) {
    for (int64_t row = 0; row < x.shape[0]; ++row) {
      for (const auto& [target, weight] :
           leaf_for(forest, root, {x.values.data() + row * x.shape[1], size_t(x.shape[1])}).votes) {
        require(target >= 0 && target < targets, "there is no target {}", target);
        double& score = scores.values[row * targets + target];
        if (aggregate == Aggregate::Sum || aggregate == Aggregate::Average) {
          score += weight * share;
        } else if (!has_vote[row * targets + target] || (weight < score) == (aggregate == Aggregate::Min)) {
          score = weight;
        }
        has_vote[row * targets + target] = true;
      }
    }
  }
  const std::vector<double> bases = numbers_attribute(call.node(), "base_values");
  if (bases.empty()) return scores;
  if (std::ranges::contains(has_vote, false)) call.not_portable("the base value of a target that no leaf scores");
  combine_with(scores, Array<double>{{std::ssize(bases)}, bases}, std::plus());
  return scores;
}

std::vector<Data> run_tree_ensemble(const Call& call) {
  const auto aggregate = call.attribute<int64_t>("aggregate_function");
  require(aggregate >= 0 && aggregate <= static_cast<int64_t>(Aggregate::Max), "{} is not a way to aggregate",
          aggregate);
  return {finished_scores(call, call.tensor(0).type(), entry_of(kTransforms, call.attribute<int64_t>("post_transform")),
                          forest_scores(call, listed_forest(call.node()), call.attribute<int64_t>("n_targets"),
                                        static_cast<Aggregate>(aggregate)))};
}

std::vector<Data> run_tree_regressor(const Call& call) {
  const auto aggregate =
      choice_named<Aggregate>(call.attribute<std::string>("aggregate_function"), {"AVERAGE", "SUM", "MIN", "MAX"});
  return {finished_scores(
      call, ElementType::F32, call.attribute<std::string>("post_transform"),
      forest_scores(call, numbered_forest(call.node(), "target"), call.attribute<int64_t>("n_targets"), aggregate))};
}

// Of two classes, the trees may score just one. As in ONNX Runtime, that is the second's probability if no weight is
// negative, and otherwise its margin.
std::vector<Data> run_tree_classifier(const Call& call) {
  call.not_portable("the scores of two classes, and which of two nearly equal scores wins");
  const Node& node = call.node();
  const Tensor labels = strings_or_ints(node, "classlabels_strings", "classlabels_int64s");
  const auto& classes = node.attribute<Ints>("class_ids");
  const bool scores_one = labels.count() == 2 && std::ranges::count(classes, 0) == std::ssize(classes);
  const auto is_negative = [](double weight) { return weight < 0; };
  const bool is_probability = scores_one && std::ranges::none_of(numbers_attribute(node, "class_weights"), is_negative);
  Array<double> scores = forest_scores(call, numbered_forest(node, "class"), labels.count(), Aggregate::Sum);
  if (scores_one && numbers_attribute(node, "base_values").size() > 1) {
    throw Unsupported("runtimes disagree on two base values for one score");
  }
  for (size_t at = 0; at < scores.values.size() && scores_one; at += 2) {
    scores.values[at + 1] = std::exchange(scores.values[at], is_probability - scores.values[at]);
  }
  return {best_labels(call, labels, scores),
          finished_scores(call, ElementType::F32,
                          is_probability ? "NONE" : call.attribute<std::string>("post_transform"), scores)};
}

}  // namespace

void add_tree_ops(Definitions& all) {
  add_ml_op(all, "TreeEnsemble", run_tree_ensemble);
  add_ml_op(all, "TreeEnsembleClassifier", run_tree_classifier, {1, 3});
  add_ml_op(all, "TreeEnsembleRegressor", run_tree_regressor, {1, 3});
}

}  // namespace regraft::ops
