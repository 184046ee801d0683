#include "regraft/core/ops/ml/ml.h"

#include <algorithm>
#include <cmath>

#include "regraft/core/ops/math/curves.h"
#include "regraft/core/ops/math/spans.h"
#include "regraft/core/ops/structure/mover.h"

namespace regraft::ops {

void add_ml_ops(Definitions& all) {
  for (const auto add : {add_feature_ops, add_linear_model_ops, add_text_ops, add_tree_ops}) add(all);
}

void add_ml_op(Definitions& all, std::string_view type, decltype(OpDefinition::kernel) kernel,
               std::initializer_list<int> older_versions) {
  all.push_back({.op = str("ai.onnx.ml::{}", type), .kernel = kernel});
  for (const int version : older_versions) {
    all.push_back({.op = str("ai.onnx.ml::{}_v{}", type, version), .kernel = kernel});
  }
}

Array<double> load_samples(const Call& call) {
  Array<double> x = load<double>(call, call.tensor(0));
  require(x.shape.size() == 1 || x.shape.size() == 2, "its input must have rank 1 or 2");
  if (x.shape.size() == 1) x.shape.insert(x.shape.begin(), 1);
  return x;
}

std::vector<double> numbers_attribute(const Node& node, const std::string& name) {
  const Attribute* given = node.attributes().find(name + "_as_tensor");
  if (!given) given = node.attributes().find(name);
  if (const auto* tensor = std::get_if<Tensor>(given)) return tensor->to_doubles();
  const auto floats = node.attributes().get_or<Floats>(name, {});
  return {floats.begin(), floats.end()};
}

Tensor strings_or_ints(const Node& node, std::string_view strings, std::string_view ints) {
  const auto texts = node.attributes().get_or<Strings>(strings, {});
  return texts.empty() ? Tensor::list(node.attribute<Ints>(ints)) : Tensor::from_strings({std::ssize(texts)}, texts);
}

Tensor finished_scores(const Call& call, ElementType type, std::string_view transform, Array<double> scores) {
  const int64_t width = scores.shape[1];
  if (width == 1 && transform != "NONE") throw Unsupported("runtimes disagree on transforming a lone score");
  if (transform == "LOGISTIC") {
    for (double& score : scores.values) score = sigmoid(score);
  } else if (transform == "SOFTMAX") {
    for (size_t at = 0; at < scores.values.size(); at += width) softmax(std::span(&scores.values[at], width));
  } else if (transform != "NONE") {
    throw Unsupported(str("the transform {} is not implemented", transform));
  }
  return store(call, type, scores);
}

Tensor best_labels(const Call& call, const Tensor& labels, const Array<double>& scores) {
  const int64_t width = scores.shape[1];
  require(width > 0 && labels.count() == width, "it has {} labels for {} scores", labels.count(), width);
  Ints best;
  for (auto row = scores.values.begin(); row != scores.values.end(); row += width) {
    best.push_back(std::max_element(row, row + width) - row);
  }
  return slices_at(call, labels, 0, best);
}

}  // namespace regraft::ops
