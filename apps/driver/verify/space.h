#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "regraft/apps/driver/feed.h"
#include "regraft/apps/driver/verify/hints.h"

namespace regraft::probing {

// One choice of a model's inputs.
struct Plan {
  // One for each variable of the space, and one for each input.
  Ints sizes;
  std::vector<Filling> fillings;
  uint64_t seed = 0;

  // Equal for plans that are.
  std::string key() const;
};

// All that may be chosen of a graph's inputs.
class InputSpace {
 public:
  // An open dimension, the length of a sequence, or an unknown rank.
  struct Variable {
    Symbol symbol;
    Interval range;
    int64_t usual = 0;
    // Variables of one kind have the same place in their inputs, and are likely to be equal.
    int kind = 0;

    bool is_free() const { return range.min < range.max; }
  };

  struct Input {
    const GraphInput* declared = nullptr;
    std::optional<Data> given;
    // Of the tensor, or of each item. The shape is in terms of variables, and the rank may cut it short.
    ElementType element = ElementType::Unknown;
    Shape shape;
    std::optional<size_t> rank;
    std::optional<size_t> length;
    bool is_optional = false;
    // All the variables above.
    std::vector<size_t> variables;
    Hint hint;
  };

  // Where `limits` has a type for an input, its sizes are kept within that type's too. Throws an Error if the given
  // values contradict each other.
  InputSpace(const Graph& graph, const Feed& feed, std::span<const Type> limits = {});

  std::span<const Variable> variables() const { return variables_; }
  std::span<const Input> inputs() const { return inputs_; }
  std::optional<size_t> variable_for(const Symbol& symbol) const;
  std::optional<size_t> input_for(const Value* value) const;

  // At most `count` of the variables: one of each kind, and then the others.
  std::vector<size_t> representatives(std::span<const size_t> variables, size_t count) const;

  // Usual values, at sizes that depend on the axis, or that are all `size`.
  Plan usual_plan(std::optional<int64_t> size = std::nullopt) const;
  // Sets those of the variables that can have the size.
  Plan resized(Plan plan, std::span<const size_t> variables, int64_t size) const;

  Ints shape_of(size_t input, const Plan& plan) const;
  // In all the inputs that are made up.
  double count_elements(const Plan& plan) const;
  // Throws Unsupported for a type that cannot be made up.
  Data make(size_t input, const Plan& plan) const;

 private:
  size_t add_variable(Input& input, const Symbol* symbol, int64_t usual, int kind);
  void add_input(const GraphInput& declared, const Feed& feed);
  void narrow(const Input& input, const Shape& shape, bool must_fit);
  void widen_images(const Graph& graph);
  std::optional<int64_t> size_of(const Dim& dim, const Plan& plan) const;

  uint64_t seed_;
  std::vector<Variable> variables_;
  std::vector<Input> inputs_;
  std::map<std::tuple<Name, uint32_t, int32_t>, size_t> by_symbol_;
  std::unordered_map<const Value*, size_t> by_value_;
};

// The type of the tensor that an input is or holds.
const Type& innermost(const Type& type);

}  // namespace regraft::probing
