// A product sums over its flattened features in any order, so a Transpose among them can go into the weights.
//
//   MatMul(Flatten(Transpose(x, perm=[0, 2, 3, 1])), w)   =>   MatMul(Flatten(x), w with its rows reordered)
#include "regraft/passes/layout/weights.h"

#include "regraft/core/deferred.h"
#include "regraft/core/ops/structure/transpose.h"
#include "regraft/passes/layout/view.h"
#include "regraft/passes/shapes/reshaping.h"

namespace regraft::passes {

Outcome transpose_into_weights(Node& layer, Patch& patch) {
  Value* rows = layer.operand(0);
  const Tensor* weights = layer.operand(1)->constant();
  const Chain chain = weights && weights->rank() == 2 && rows->has_one_use() ? chain_ending_at(*rows) : Chain();
  const auto flag = [&](std::string_view name) { return layer.attributes().get_or<int64_t>(name, 0) != 0; };
  if (chain.size() < 2 || flag("transA") || moves_data(*chain.back()) || !moves_data(*chain.end()[-2]))
    return declined();
  const Node& transpose = *chain.end()[-2];
  const Shape& turned = *transpose.output()->shape();
  const Ints perm = *permutation_of(transpose);
  const int64_t summed_axis = flag("transB") ? 1 : 0;
  const int64_t summed = weights->shape()[summed_axis];

  int64_t first = 0;
  while (perm[first] == first && product(std::span(turned).subspan(first)) != summed) ++first;
  const auto features = to_ints(std::span(turned).subspan(first));
  if (!features || element_count(*features) != summed || rows->rank() == 0 || rows->shape()->back() != summed) {
    return declined("the Transpose moves more than the features");
  }
  if (!layer.operand(1)->has_one_use() || !layer.operand(1)->producer()) {
    return declined("the weights would be stored twice");
  }
  Value* flat = reshape_statically(patch, transpose.operand(0), *rows->shape());
  if (!flat) return declined("no constant target gives the shape for every size");

  // The weights as [1, features..., outputs], or as [outputs, features..., 1].
  Ints shape{summed_axis == 0 ? 1 : weights->shape()[0]};
  shape.append_range(*features);
  shape.push_back(summed_axis == 0 ? weights->shape()[1] : 1);
  Ints order = identity_permutation(shape.size());
  for (int64_t axis = first; axis < std::ssize(perm); ++axis) order[perm[axis] - first + 1] = axis - first + 1;
  Value* reordered = patch.constant(transposed(weights->reshaped(shape), order).reshaped(weights->shape()));
  patch.replace(layer.output(), patch.add(layer.op(), {flat, reordered, layer.operand(2)}, layer.attributes()));
  return applied();
}

}  // namespace regraft::passes
