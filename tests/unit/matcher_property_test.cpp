#include <random>
#include <set>

#include "regraft/patterns/diff.h"
#include "regraft/patterns/matcher.h"
#include "regraft/patterns/vf2.h"
#include "support.h"

namespace regraft {
namespace {

using Nodes = std::vector<Node*>;

// Few ops and few inputs, so that matches are common. Add is the commutative one.
Model random_model(std::mt19937& random, size_t input_count, size_t node_count) {
  Model model;
  Values values;
  for (size_t k = 0; k < input_count; ++k) values.push_back(model.graph->add_input(str("x{}", k), {}));
  for (size_t k = 0; k < node_count; ++k) {
    const Name op = std::array{"Neg", "Add", "Sub"}[random() % 3];
    Values operands(op == "Neg" ? 1 : 2);
    for (Value*& operand : operands) operand = values[random() % values.size()];
    values.push_back(model.graph->add_node(op, operands).output());
  }
  return model;
}

Nodes nodes_of(const Model& model) {
  Nodes nodes;
  for (Node& node : model.graph->nodes()) nodes.push_back(&node);
  return nodes;
}

std::set<Nodes> by_anchored_search(const Model& small, const Model& large) {
  Pattern pattern;
  std::map<const Value*, Var> var_of;
  for (const GraphInput& input : small.graph->inputs()) var_of[input.value] = pattern.value();
  for (const Node& node : small.graph->nodes()) {
    Vars operands;
    for (const Value* operand : node.operands()) operands.push_back(var_of.at(operand));
    var_of[node.output()] = pattern.op(node.op(), operands);
  }
  std::set<Nodes> found;
  Matcher matcher(pattern);
  for (Node& root : large.graph->nodes()) {
    matcher.search(root, [&](const Match& match) {
      found.insert(match.nodes());
      return false;
    });
  }
  return found;
}

// Whether the operands agree once the Adds whose bits are set in `swaps` are turned round.
bool operands_agree(const Nodes& nodes, std::span<Node* const> images, size_t swaps) {
  std::map<const Value*, const Value*> image_of;
  for (size_t k = 0; k < nodes.size(); ++k) {
    const size_t swap = swaps >> k & 1;
    if (swap && !nodes[k]->is("Add")) return false;
    for (size_t slot = 0; slot < nodes[k]->operand_count(); ++slot) {
      const Value* image = images[k]->operand(slot ^ swap);
      if (image_of.emplace(nodes[k]->operand(slot), image).first->second != image) return false;
    }
    image_of[nodes[k]->output()] = images[k]->output();
  }
  return true;
}

std::set<Nodes> by_vf2(const Model& small, const Model& large) {
  const Nodes nodes = nodes_of(small);
  Sketch sketch{nodes.size()};
  for (size_t user = 0; user < nodes.size(); ++user) {
    for (const Value* operand : nodes[user]->operands()) {
      const size_t producer = std::ranges::find(nodes, operand->producer()) - nodes.begin();
      if (producer < nodes.size()) sketch.edges.push_back({producer, user});
    }
  }
  sketch.vertex_fits = [&](size_t vertex, const Node& node) { return nodes[vertex]->op() == node.op(); };
  std::set<Nodes> found;
  for_each_embedding(sketch, nodes_of(large), [&](std::span<Node* const> images) {
    for (size_t swaps = 0; swaps < size_t{1} << nodes.size(); ++swaps) {
      if (operands_agree(nodes, images, swaps)) found.emplace(images.begin(), images.end());
    }
    return false;
  });
  return found;
}

TEST(MatcherProperty, FindsExactlyWhatVf2Finds) {
  int with_matches = 0;
  for (unsigned seed = 0; seed < 3000; ++seed) {
    std::mt19937 random(seed);
    const Model small = random_model(random, 1 + seed % 3, 1 + seed / 3 % 4);
    const Model large = random_model(random, 2, 14);
    const std::set<Nodes> expected = by_vf2(small, large);
    ASSERT_EQ(by_anchored_search(small, large), expected) << "seed " << seed;
    with_matches += !expected.empty();
  }
  EXPECT_GT(with_matches, 500);
}

// The same nodes, in another order that keeps producers first.
Model shuffled(const Model& model, std::mt19937& random) {
  Model copy;
  std::map<const Value*, Value*> copy_of;
  for (const GraphInput& input : model.graph->inputs())
    copy_of[input.value] = copy.graph->add_input(input.value->name, {});
  for (Nodes left = nodes_of(model); !left.empty();) {
    const Node* node = left[random() % left.size()];
    Values operands = node->operands();
    for (Value*& operand : operands) operand = copy_of[operand];
    if (std::ranges::contains(operands, nullptr)) continue;
    copy_of[node->output()] = copy.graph->add_node(node->op(), operands).output();
    std::erase(left, node);
  }
  return copy;
}

// With no outputs there is no anchor, so all of it goes through VF2.
TEST(DiffProperty, SeesThroughAnyOrderButNotANewUse) {
  for (unsigned seed = 0; seed < 500; ++seed) {
    std::mt19937 random(seed);
    const Model model = random_model(random, 1, 2 + seed % 20);
    const Model copy = shuffled(model, random);
    ASSERT_THAT(differences(model, copy), testing::IsEmpty()) << "seed " << seed;
    Use& use = *copy.graph->nodes().last()->inputs()[0];
    Value* input = copy.graph->inputs()[0].value;
    use.set(use.value() == input ? copy.graph->nodes().first()->output() : input);
    ASSERT_THAT(differences(model, copy), testing::Not(testing::IsEmpty())) << "seed " << seed;
  }
}

}  // namespace
}  // namespace regraft
