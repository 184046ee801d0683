// NonMaxSuppression.

#include <algorithm>
#include <array>
#include <limits>

#include "regraft/core/ops/math/families.h"
#include "regraft/core/ops/math/inference.h"
#include "regraft/core/ops/math/numbers.h"

namespace regraft::ops {
namespace {

struct Box {
  std::array<float, 2> low;
  std::array<float, 2> high;

  Box(const float* entries, bool is_centered) {
    for (size_t k = 0; k < 2; ++k) {
      low[k] = is_centered ? entries[k] - entries[k + 2] / 2 : std::min(entries[k], entries[k + 2]);
      high[k] = is_centered ? entries[k] + entries[k + 2] / 2 : std::max(entries[k], entries[k + 2]);
    }
  }

  float area() const { return (high[0] - low[0]) * (high[1] - low[1]); }
};

float intersection_over_union(const Box& a, const Box& b) {
  float shared = 1;
  for (size_t k = 0; k < 2; ++k)
    shared *= std::max(0.0F, std::min(a.high[k], b.high[k]) - std::max(a.low[k], b.low[k]));
  return shared > 0 ? shared / (a.area() + b.area() - shared) : 0;
}

// The boxes of one class that stay, best first.
Ints select_boxes(const Call& call, const float* boxes, std::span<const float> scores) {
  const int64_t most = call.has(2) ? integer_operand(call, 2) : 0;
  const double overlap = call.has(3) ? scalar_operand(call, 3) : 0;
  require(overlap >= 0 && overlap <= 1, "the threshold of overlap must lie between 0 and 1");
  const double least = call.has(4) ? scalar_operand(call, 4) : -std::numeric_limits<double>::infinity();
  const bool is_centered = flag(call.node(), "center_point_box");
  Ints order = identity_permutation(scores.size());
  std::erase_if(order, [&](int64_t index) { return !(scores[index] > least); });
  std::ranges::stable_sort(order, std::greater(), [&](int64_t index) { return scores[index]; });
  Ints kept;
  for (const int64_t index : order) {
    if (std::ssize(kept) >= most) break;
    call.budget().spend(std::ssize(kept));
    const Box box(boxes + 4 * index, is_centered);
    const auto covers = [&](int64_t other) {
      return intersection_over_union(box, {boxes + 4 * other, is_centered}) > overlap;
    };
    if (std::ranges::none_of(kept, covers)) kept.push_back(index);
  }
  return kept;
}

std::vector<Data> run_suppression(const Call& call) {
  const Array<float> boxes = load_moderate<float>(call, call.tensor(0));
  const Array<float> scores = load_moderate<float>(call, call.tensor(1));
  require(scores.shape.size() == 3 && boxes.shape == Ints{scores.shape[0], scores.shape[2], 4},
          "the boxes do not fit the scores");
  const int64_t classes = scores.shape[1];
  const int64_t count = scores.shape[2];
  Ints selected;
  for (int64_t row = 0; row * count < std::ssize(scores.values); ++row) {
    const int64_t image = row / classes;
    const auto row_scores = std::span(scores.values).subspan(row * count, count);
    for (const int64_t index : select_boxes(call, &boxes.values[image * count * 4], row_scores)) {
      selected.insert(selected.end(), {image, row % classes, index});
    }
  }
  return {store<int64_t>(call, ElementType::I64, {{std::ssize(selected) / 3, 3}, selected})};
}

void infer_suppression(const Node& /*node*/, std::span<Facts> outputs) {
  outputs[0].type = Type::tensor(ElementType::I64, Shape{Dim::unknown(), 3});
}

}  // namespace

void add_suppression_ops(Definitions& all) { all.push_back({"NonMaxSuppression", infer_suppression, run_suppression}); }

}  // namespace regraft::ops
