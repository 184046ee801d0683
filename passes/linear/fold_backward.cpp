// A constant scale and shift moves back to the constants that its operand is computed from.
//
//   BatchNormalization(Conv(x, w, b), ...)         =>   Conv(x, w * scale, b * scale + shift)
//   MatMul(Reshape(MatMul(x, w) + b), keys) / 8    =>   MatMul(Reshape(MatMul(x, w / 8) + b / 8), keys)
//
// Every value on the way changes, so each of its readers must ask for the same change. Nodes are taken last first, and
// so all that is asked of a value is known by the time that its producer is reached.
#include <algorithm>
#include <cmath>
#include <ranges>

#include "regraft/passes/linear/folds.h"
#include "regraft/passes/linear/idioms.h"
#include "regraft/passes/linear/rounding.h"

namespace regraft::passes::linear {
namespace {

struct Request {
  size_t operand;
  Affine affine;
};

// One way for a node to give a changed result: by these changes to its operands.
using Way = std::vector<Request>;

struct Pending {
  Value* value;
  Affine affine;
  // How many of its uses have asked for it.
  int64_t readers = 1;
};

using Frontier = std::vector<Pending>;

// Constants come first, since they end the search.
std::vector<size_t> operands_by_promise(const Node& node) {
  std::vector<size_t> order(std::from_range, std::views::iota(size_t{0}, node.operand_count()));
  std::ranges::stable_partition(order, [&](size_t k) { return node.operand(k)->constant() != nullptr; });
  return order;
}

// Each term is scaled, and any one takes the shift.
std::vector<Way> ways_through_sum(const Node& node, const Affine& affine) {
  std::vector<Way> ways;
  for (const size_t shifted : operands_by_promise(node)) {
    Way& way = ways.emplace_back();
    for (size_t k = 0; k < node.operand_count(); ++k) {
      way.push_back({k, k != shifted               ? affine.without_shift()
                        : k == 1 && node.is("Sub") ? affine.with_shift_negated()
                                                   : affine});
    }
    if (!affine.has_shift()) break;
  }
  return ways;
}

std::vector<Way> ways_through_product(const Node& node, const Affine& affine) {
  // The factor of an integer product belongs to its quantization.
  const auto is_integer_product = [](const Value* operand) {
    const Node* cast = operand->produced_by("Cast");
    const Node* product = cast ? cast->operand(0)->producer() : nullptr;
    return product && is_one_of(*product, {"MatMulInteger", "ConvInteger"});
  };
  if (affine.has_shift() || node.operand_count() != 2 || is_activation_factor(node) ||
      std::ranges::any_of(node.operands(), is_integer_product)) {
    return {};
  }
  const bool is_elementwise = is_one_of(node, {"Mul", "Div"});
  if (!is_elementwise && !affine.is_uniform()) return {};
  std::vector<Way> ways;
  for (const size_t k : operands_by_promise(node)) {
    const bool is_constant = node.operand(k)->constant() != nullptr;
    // In f16, a factor may overflow where the product does not.
    if (!is_constant && node.output()->element_type() == ElementType::F16 && affine.largest_scale() > 1) continue;
    if (!node.is("Div") || k == 0) {
      ways.push_back({{k, affine}});
    } else if (is_constant && affine.least_scale() > 0) {
      ways.push_back({{k, affine.inverted()}});
    }
  }
  return ways;
}

std::vector<Way> ways_through_concat(const Node& node, const Affine& affine) {
  const auto axis = axis_from_end(node, *node.output());
  const bool is_cut = !affine.is_uniform() && axis == affine.axis();
  const auto sizes = is_cut ? sizes_along(node.operands(), *axis) : std::nullopt;
  if (is_cut && !sizes) return {};
  Way way;
  int64_t begin = 0;
  for (size_t k = 0; k < node.operand_count(); ++k) {
    way.push_back({k, is_cut ? affine.part(begin, (*sizes)[k]) : affine});
    if (is_cut) begin += (*sizes)[k];
  }
  return {way};
}

std::vector<Way> ways_through_split(const Node& node, const std::vector<Affine>& parts) {
  const auto axis = axis_from_end(node, *node.operand(0));
  const bool are_alike = std::ranges::count(parts, parts[0]) == std::ssize(parts);
  if (are_alike && (parts[0].is_uniform() || (axis && *axis != parts[0].axis()))) return {{{0, parts[0]}}};
  const auto sizes = axis ? sizes_along(node.outputs(), *axis) : std::nullopt;
  if (!sizes || !std::ranges::all_of(parts, [&](const Affine& part) { return part.lies_along(*axis); })) return {};
  return {{{0, Affine::joined(parts, *sizes, *axis)}}};
}

// `results` has what is asked of each output.
std::vector<Way> ways_through(const Node& node, const std::vector<Affine>& results) {
  const Affine& affine = results[0];
  if (node.is("Split")) return ways_through_split(node, results);
  if (node.is("Concat")) return ways_through_concat(node, affine);
  if (is_one_of(node, {"Add", "Sub", "Sum"})) return ways_through_sum(node, affine);
  if (is_one_of(node, {"Mul", "Div", "MatMul", "Gemm"})) return ways_through_product(node, affine);
  const auto carried = carried_across(node, affine, Toward::Operand);
  return carried ? std::vector<Way>{{{0, *carried}}} : std::vector<Way>{};
}

// Whether one step may do the work of two in a row. Their order matters in (1 - p) + 1e-8, and where x * c overflows.
bool merges_safely(const Node& node, const Tensor& constant, const Affine& affine) {
  const bool is_sum = is_one_of(node, {"Add", "Sub", "Sum"});
  if (!is_sum && !is_one_of(node, {"Mul", "Div"})) return true;
  if (is_sum && !affine.has_shift()) return true;
  const auto splat = constant.splat();
  // Numbers that vary were learnt, and are of a kind.
  if (!splat || *splat == 0) return !is_sum || affine.largest_shift() <= kLargestMovedShift;
  const double first = std::abs(*splat);
  if (is_sum) {
    const auto [least, largest] = std::minmax({first * affine.largest_scale(), affine.largest_shift()});
    return largest <= kLargestMovedShift && largest <= kWidestSumRatio * least && bit_width(constant.type()) >= 32;
  }
  const bool go_the_same_way = first >= 1 ? affine.least_scale() >= 1 : affine.largest_scale() <= 1;
  return go_the_same_way || (bit_width(constant.type()) >= 32 && std::abs(std::log10(first)) < 6);
}

class Search {
 public:
  explicit Search(Edits& edits) : edits_(edits) {}

  // Leaves the edits as they were if it fails.
  bool follow(Node& node, const Way& way, Frontier frontier) {
    const size_t mark = edits_.size();
    const auto pass_on = [&](const Request& request) { return ask(node, request, frontier); };
    if (std::ranges::all_of(way, pass_on) && settle(std::move(frontier))) return true;
    edits_.truncate(mark);
    return false;
  }

 private:
  bool ask(Node& node, const Request& request, Frontier& frontier) {
    const auto& [operand, affine] = request;
    Value* value = node.operand(operand);
    if (affine == Affine()) return true;
    if (const Tensor* constant = value->constant()) {
      if (!merges_safely(node, *constant, affine)) return edits_.refuse("the order of the two steps matters");
      return edits_.map_constant(node, operand, affine);
    }
    if (!value->producer() || !fits(affine, *value)) return false;
    const auto known = std::ranges::find(frontier, value, &Pending::value);
    if (known == frontier.end()) {
      frontier.push_back({value, affine});
      return true;
    }
    ++known->readers;
    return known->affine == affine;
  }

  bool settle(Frontier frontier) {
    if (frontier.empty()) return true;
    if (--steps_left_ < 0) return false;
    const auto position = [](const Pending& pending) { return pending.value->producer()->position(); };
    Node& node = *std::ranges::max_element(frontier, {}, position)->value->producer();
    std::vector<Affine> results(node.outputs().size());
    for (size_t k = 0; k < results.size(); ++k) {
      const auto pending = std::ranges::find(frontier, node.output(k), &Pending::value);
      if (pending == frontier.end()) continue;
      if (pending->readers != std::ranges::count_if(node.output(k)->uses(), reads_elements)) {
        return edits_.refuse("a value on the way has other users");
      }
      if (k > 0 && !node.is("Split")) return false;
      results[k] = std::move(pending->affine);
      frontier.erase(pending);
    }
    const size_t mark = edits_.size();
    if (absorbs(node, results[0])) {
      if (settle(std::move(frontier))) return true;
      edits_.truncate(mark);
      return false;
    }
    edits_.truncate(mark);
    return std::ranges::any_of(ways_through(node, results),
                               [&](const Way& way) { return follow(node, way, frontier); });
  }

  bool absorbs(Node& node, const Affine& affine) {
    constexpr const char* kOtherAxis = "the constant is not one number for each channel";
    if (const auto layer = Layer::of(node)) {
      const bool is_per_channel = affine.lies_along(layer->output_axis());
      return is_per_channel ? edits_.map_outputs(*layer, affine) : edits_.refuse(kOtherAxis);
    }
    const bool is_trailing = is_one_of(node, {"LayerNormalization", "RMSNormalization"});
    if (!is_trailing && !is_one_of(node, {"BatchNormalization", "InstanceNormalization", "GroupNormalization"})) {
      return false;
    }
    const Tensor* weight = node.operand(1)->constant();
    if (!weight || (affine.has_shift() && node.is("RMSNormalization"))) return false;
    if (is_trailing ? !fits(affine, *node.operand(1))
                    : !affine.lies_along(1 - static_cast<int64_t>(node.output()->rank().value_or(0)))) {
      return edits_.refuse(kOtherAxis);
    }
    if (!node.operand(2) && affine.has_shift() && weight->rank() != 1) return false;
    const Affine own = is_trailing ? affine : affine.along(-1);
    return (!own.has_scale() || edits_.map_constant(node, 1, own.without_shift())) &&
           edits_.map_bias(node, 2, own, weight->shape());
  }

  Edits& edits_;
  int steps_left_ = 96;
};

}  // namespace

bool plan_fold_backward(Node& node, const AffineNode& folded, Edits& edits) {
  if (!Search(edits).follow(node, {{folded.operand, folded.affine}}, {})) return false;
  const Affine& affine = folded.affine;
  const bool is_exact = affine.is_uniform() && !affine.has_shift() && is_power_of_two(affine.scale(0));
  if (edits.size() == 0 || !edits.is_arithmetic_only() || is_exact || !rounding_may_show(*node.output())) return true;
  edits.truncate(0);
  return edits.refuse(kRoundingMayShow);
}

}  // namespace regraft::passes::linear
