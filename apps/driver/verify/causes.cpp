#include "regraft/apps/driver/verify/causes.h"

#include <set>

#include "regraft/apps/driver/verify/thresholds.h"
#include "regraft/core/control_flow.h"
#include "regraft/core/op.h"

namespace regraft::probing {
namespace {

class CauseFinder {
 public:
  explicit CauseFinder(const InputSpace& space) : space_(space) {}

  void add(const Value* value, bool only_its_shape = false) {
    if (value && seen_.emplace(value, only_its_shape).second) pending_.emplace_back(value, only_its_shape);
  }

  // False if the size is not made of the inputs' sizes alone.
  bool add_size(const Dim& size, bool is_measured) {
    bool is_whole = !size.is_unknown();
    for (const Symbol& symbol : size.symbols()) {
      const auto index = space_.variable_for(symbol);
      is_whole &= index.has_value();
      if (index) add_variable(*index, is_measured);
    }
    return is_whole;
  }

  Causes finish() && {
    // The list grows meanwhile.
    for (size_t next = 0; next < pending_.size();) {
      const auto [value, only_its_shape] = pending_[next++];
      only_its_shape ? visit_shape(*value) : visit(*value);
    }
    for (const double number : other_constants_) add_constant(causes_.constants, number);
    return std::move(causes_);
  }

 private:
  static void add_constant(std::vector<double>& list, double number) {
    constexpr size_t kMostConstants = 8;
    if (list.size() < kMostConstants) add_once(list, number);
  }

  void add_variable(size_t index, bool is_measured) {
    if (!space_.variables()[index].is_free()) return;
    causes_.is_fixed = false;
    if (seen_variables_.emplace(index, false).second) causes_.variables.push_back(index);
    if (is_measured && seen_variables_.emplace(index, true).second) causes_.measured.push_back(index);
  }

  void visit_shape(const Value& value) {
    bool is_whole = value.shape().has_value();
    for (const Dim& size : value.shape().value_or(Shape())) is_whole &= add_size(size, true);
    if (is_whole) return;
    add(&value);
    if (const auto input = space_.input_for(&value)) {
      for (const size_t index : space_.inputs()[*input].variables) add_variable(index, true);
    } else if (value.producer()) {
      for (const Use* use : value.producer()->inputs()) add(use->value(), true);
    }
  }

  void visit(const Value& value) {
    for (const double number : small_constant(&value)) add_constant(other_constants_, number);
    if (value.constant()) return;
    if (const auto input = space_.input_for(&value)) {
      causes_.is_fixed = false;
      if (!space_.inputs()[*input].given) causes_.inputs.push_back(*input);
      for (const size_t index : space_.inputs()[*input].variables) add_variable(index, false);
    }
    if (const Port* port = value.port()) {
      add(port->input());
      for (const Use* result : port->result_uses()) add(result->value());
      if (value.producer() || port->role() == Role::Iteration) add(port->node().operand(0));
      return;
    }
    const Node* node = value.producer();
    causes_.is_fixed &= node && is_pure(*node);
    if (!node) return;
    if (is_comparison(*node)) {
      causes_.comparisons.push_back(node);
      for (const Value* operand : node->operands()) {
        for (const double number : small_constant(operand)) add_constant(causes_.constants, number);
      }
    }
    const bool measures = node->is("Shape") || node->is("Size") || node->is("SequenceLength");
    for (const Use* use : node->inputs()) add(use->value(), measures);
  }

  const InputSpace& space_;
  Causes causes_;
  std::vector<double> other_constants_;
  std::vector<std::pair<const Value*, bool>> pending_;
  std::set<std::pair<const Value*, bool>> seen_;
  std::set<std::pair<size_t, bool>> seen_variables_;
};

}  // namespace

Causes causes_of(const Values& values, const InputSpace& space) {
  CauseFinder finder(space);
  for (const Value* value : values) {
    for (const Dim& size : value ? value->shape().value_or(Shape()) : Shape()) finder.add_size(size, false);
    finder.add(value);
  }
  return std::move(finder).finish();
}

Causes causes_of_branching(const Node& node, const InputSpace& space) {
  CauseFinder finder(space);
  if (node.is("Slice")) {
    finder.add(node.operand(0), true);
    for (const size_t bound : {1, 2}) finder.add(node.operand(bound));
  } else {
    finder.add(may_have_threshold(node) ? node.output() : node.operand(0));
  }
  if (node.is("Loop")) finder.add_size(trip_bound(node), true);
  for (const Port* port : node.ports()) {
    if (port->role() == Role::Slice) finder.add(port->input(), true);
    if (port->role() != Role::Condition) continue;
    finder.add(port->input());
    finder.add(port->result());
  }
  return std::move(finder).finish();
}

}  // namespace regraft::probing
