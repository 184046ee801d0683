// Ops that reorder all of a tensor's elements: Transpose, DepthToSpace, SpaceToDepth and ReverseSequence.
#include "regraft/core/ops/structure/transpose.h"

#include <algorithm>

#include "regraft/core/deferred.h"
#include "regraft/core/ops/structure/mover.h"
#include "regraft/core/ops/structure/parts.h"
#include "regraft/core/ops/structure/support.h"

namespace regraft {
namespace ops {
namespace {

std::optional<Ints> permutation_for(const Node& transpose, std::optional<size_t> rank) {
  if (const Ints* perm = transpose.attributes().find<Ints>("perm")) {
    const bool is_valid = is_permutation(*perm) && rank.value_or(perm->size()) == perm->size();
    return is_valid ? std::optional(*perm) : std::nullopt;
  }
  if (!rank) return std::nullopt;
  Ints reversal = identity_permutation(*rank);
  std::ranges::reverse(reversal);
  return reversal;
}

Ints required_permutation(const Node& transpose, std::optional<size_t> rank) {
  auto perm = permutation_for(transpose, rank);
  if (!perm) fail("[{}] is not a permutation of the operand's axes", join(transpose.attribute<Ints>("perm")));
  return std::move(*perm);
}

void infer_transpose(const Node& node, std::span<Facts> out) {
  const Shape* input = inherit_element_type(node, out);
  if (!input && !node.attributes().has("perm")) return;
  const Ints perm = required_permutation(node, node.operand(0)->rank());
  out[0].type.shape = input ? permuted(*input, perm) : unknown_sizes(perm.size());
  trace_contents(node, out);
}

Tensor transposed_within_budget(const Call& call, const Tensor& tensor, const Ints& perm) {
  call.budget().allow_bytes(tensor.byte_size());
  call.budget().spend(tensor.count());
  return transposed(tensor, perm);
}

std::vector<Data> run_transpose(const Call& call) {
  const Tensor& data = call.tensor(0);
  return {transposed_within_budget(call, data, required_permutation(call.node(), data.rank()))};
}

bool transpose_can_fail(const Node& node) {
  return node.attributes().has("perm") && (!required_operand(node, 0).rank() || !permutation_of(node));
}

// DepthToSpace and SpaceToDepth each split the axes, transpose them, and join them again.
struct Shuffle {
  Shape split;
  Ints perm;
  Shape result;
};

Shuffle shuffle_of(const Node& node, const Shape& input) {
  require(input.size() == 4, "the operand must have rank 4, not {}", input.size());
  const Dim block = node.attribute<int64_t>("blocksize");
  require(block.range().min > 0, "the block size must be positive");
  const auto mode = node.attributes().get_or<std::string>("mode", "DCR");
  require(mode == "DCR" || mode == "CRD", "the mode must be DCR or CRD, not '{}'", mode);
  const Ints to_space = mode == "DCR" ? Ints{0, 3, 4, 1, 5, 2} : Ints{0, 1, 4, 2, 5, 3};
  const auto divided = [](const Dim& size, const Dim& divisor) {
    const Dim part = floor_div(size, divisor);
    require(!provably_different(part * divisor, size), "the block size does not divide the operand's shape");
    return part;
  };
  if (node.is("DepthToSpace")) {
    const Dim depth = divided(input[1], block * block);
    const Shape spatial{input[0], depth, input[2], block, input[3], block};
    return {permuted(spatial, inverse(to_space)), to_space, {input[0], depth, input[2] * block, input[3] * block}};
  }
  const Dim height = divided(input[2], block);
  const Dim width = divided(input[3], block);
  return {{input[0], input[1], height, block, width, block},
          inverse(to_space),
          {input[0], input[1] * block * block, height, width}};
}

void infer_shuffle(const Node& node, std::span<Facts> out) {
  const Shape* input = inherit_element_type(node, out);
  out[0].type.shape = shuffle_of(node, input ? *input : unknown_sizes(4)).result;
}

std::vector<Data> run_shuffle(const Call& call) {
  const Tensor& data = call.tensor(0);
  const auto [split, perm, result] = shuffle_of(call.node(), shape_of(data));
  return {transposed_within_budget(call, data.reshaped(fixed(split)), perm).reshaped(fixed(result))};
}

std::vector<Data> run_reverse_sequence(const Call& call) {
  const Tensor& data = call.tensor(0);
  const Ints lengths = list_operand(call, 1);
  const auto batch_axis = call.attribute<int64_t>("batch_axis");
  const auto time_axis = call.attribute<int64_t>("time_axis");
  require(is_permutation(Ints{batch_axis, time_axis}), "of the batch and time axes, one must be 0 and the other 1");
  require(data.rank() >= 2, "the operand must have at least two axes");
  require(std::ssize(lengths) == data.shape()[batch_axis], "there must be one length for each sequence");
  const Ints strides = strides_of(data.shape());
  const Source source(data);
  Mover result(call, data);
  for (int64_t row = 0; row < std::ssize(lengths); ++row) {
    const int64_t length = lengths[row];
    require(length >= 0 && length <= data.shape()[time_axis], "the length {} is out of range", length);
    const int64_t first = row * strides[batch_axis];
    const int64_t step = strides[time_axis];
    result.copy_block({length, strides[1]}, {first, {step, 1}}, source, {first + (length - 1) * step, {-step, 1}});
  }
  return {std::move(result).finish()};
}

}  // namespace

void add_transpose_ops(Definitions& all) {
  all.push_back({"Transpose", infer_transpose, run_transpose, transpose_can_fail});
  all.push_back({"DepthToSpace", infer_shuffle, run_shuffle});
  all.push_back({"SpaceToDepth", infer_shuffle, run_shuffle});
  all.push_back({"ReverseSequence", infer_like_input, run_reverse_sequence});
}

}  // namespace ops

std::optional<Ints> permutation_of(const Node& transpose) {
  return ops::permutation_for(transpose, required_operand(transpose, 0).rank());
}

}  // namespace regraft
