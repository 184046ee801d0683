#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "regraft/core/ops/families.h"
#include "regraft/core/ops/math/numbers.h"

// The ops of classical machine learning, most of them in the domain ai.onnx.ml, and what they share.
namespace regraft::ops {

void add_ml_ops(Definitions& all);
// One for each file.
void add_feature_ops(Definitions& all);
void add_linear_model_ops(Definitions& all);
void add_text_ops(Definitions& all);
void add_tree_ops(Definitions& all);

// The names in the graph of an op of ai.onnx.ml: for its newest version, and for these older ones.
void add_ml_op(Definitions& all, std::string_view type, decltype(OpDefinition::kernel) kernel,
               std::initializer_list<int> older_versions = {});

// The first operand as a matrix with one sample in each row.
Array<double> load_samples(const Call& call);
// From the list of this name, or the tensor of this name with or without "_as_tensor". Empty if there is none.
std::vector<double> numbers_attribute(const Node& node, const std::string& name);
// The first of the two lists that is given. Throws an Error if neither is.
Tensor strings_or_ints(const Node& node, std::string_view strings, std::string_view ints);

// With a `post_transform` applied to each row.
Tensor finished_scores(const Call& call, ElementType type, std::string_view transform, Array<double> scores);
// The label of each row's first highest score.
Tensor best_labels(const Call& call, const Tensor& labels, const Array<double>& scores);

}  // namespace regraft::ops
