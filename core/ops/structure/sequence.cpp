// Ops on sequences. A sequence's type holds for each of its items, and says nothing of how many there are.
#include <algorithm>

#include "regraft/core/ops/structure/concat.h"
#include "regraft/core/ops/structure/indices.h"
#include "regraft/core/ops/structure/mover.h"
#include "regraft/core/ops/structure/parts.h"
#include "regraft/core/ops/structure/support.h"

namespace regraft::ops {
namespace {

Type item_type(const Node& node) {
  const Type& type = required_operand(node, 0).type();
  return type.kind == Type::Kind::Sequence ? *type.item : Type();
}

void append(Sequence& sequence, const Tensor& item) {
  if (sequence.element == ElementType::Unknown) sequence.element = item.type();
  require(item.type() == sequence.element, "a sequence of {} cannot hold {}", name_of(sequence.element),
          name_of(item.type()));
  sequence.items.push_back(item);
}

Sequence copy_of_operand(const Call& call) {
  call.budget().spend(std::ssize(call.sequence(0).items));
  return call.sequence(0);
}

ElementType empty_element(const Node& node) {
  return static_cast<ElementType>(node.attributes().get_or("dtype", static_cast<int64_t>(ElementType::F32)));
}

void infer_empty(const Node& node, std::span<Facts> out) {
  out[0].type = Type::sequence(Type::tensor(empty_element(node)));
}

std::vector<Data> run_empty(const Call& call) { return {Sequence{empty_element(call.node())}}; }

void infer_construct(const Node& node, std::span<Facts> out) {
  Type item = required_operand(node, 0).type();
  for (size_t k = 1; k < node.operand_count(); ++k) item = common_type(item, required_operand(node, k).type());
  out[0].type = Type::sequence(std::move(item));
}

std::vector<Data> run_construct(const Call& call) {
  Sequence sequence;
  for (size_t k = 0; k < call.inputs().size(); ++k) append(sequence, call.tensor(k));
  return {std::move(sequence)};
}

void infer_insert(const Node& node, std::span<Facts> out) {
  const Type& added = required_operand(node, 1).type();
  const bool is_first = required_operand(node, 0).produced_by("SequenceEmpty") && added.is_tensor();
  out[0].type = Type::sequence(is_first ? added : common_type(item_type(node), added));
}

std::vector<Data> run_insert(const Call& call) {
  Sequence sequence = copy_of_operand(call);
  const int64_t length = std::ssize(sequence.items);
  const int64_t given = call.has(2) ? int_operand(call, 2) : length;
  const int64_t position = given == length ? length : normalize_index(given, length);
  append(sequence, call.tensor(1));
  std::rotate(sequence.items.begin() + position, sequence.items.end() - 1, sequence.items.end());
  return {std::move(sequence)};
}

void infer_at(const Node& node, std::span<Facts> out) { out[0].type = item_type(node); }

std::vector<Data> run_at(const Call& call) {
  const std::vector<Tensor>& items = call.sequence(0).items;
  return {items[normalize_index(int_operand(call, 1), std::ssize(items))]};
}

void infer_erase(const Node& node, std::span<Facts> out) { out[0].type = required_operand(node, 0).type(); }

std::vector<Data> run_erase(const Call& call) {
  Sequence sequence = copy_of_operand(call);
  const int64_t position = normalize_index(call.has(1) ? int_operand(call, 1) : -1, std::ssize(sequence.items));
  sequence.items.erase(sequence.items.begin() + position);
  return {std::move(sequence)};
}

void infer_length(const Node& /*node*/, std::span<Facts> out) { out[0].type = Type::tensor(ElementType::I64, Shape{}); }

std::vector<Data> run_length(const Call& call) { return {Tensor::scalar<int64_t>(std::ssize(call.sequence(0).items))}; }

// The body's shapes may be in terms of its own inputs, which change from item to item.
void infer_map(const Node& node, std::span<Facts> out) {
  require(node.bodies().size() == 1 && node.body().outputs().size() == out.size(),
          "it needs a body with a result for each output");
  for (size_t k = 0; k < out.size(); ++k) {
    const Type& item = node.body().outputs()[k].value()->type();
    if (item.is_tensor()) out[k].type = Type::sequence(item.without_shape());
  }
}

std::vector<Data> run_map(const Call& call) {
  const Node& node = call.node();
  require(node.bodies().size() == 1, "it needs one body");
  std::vector<Sequence> results;
  for (const GraphOutput& output : node.body().outputs()) results.push_back({output.value()->element_type()});
  const size_t length = call.sequence(0).items.size();
  std::vector<Data> arguments(call.inputs().begin(), call.inputs().end());
  for (size_t item = 0; item < length; ++item) {
    for (size_t k = 0; k < node.operand_count(); ++k) {
      const auto* sequence = std::get_if<Sequence>(&call.inputs()[k]);
      require(!sequence || sequence->items.size() == length, "the sequences differ in length");
      if (sequence) arguments[k] = sequence->items[item];
    }
    const std::vector<Data> items = evaluate(node.body(), arguments, call.budget());
    for (size_t k = 0; k < results.size(); ++k) {
      require(std::holds_alternative<Tensor>(items[k]), "the body must give tensors");
      append(results[k], std::get<Tensor>(items[k]));
    }
  }
  return {results.begin(), results.end()};
}

// The size of every part along the split axis.
Dim common_part(const Value* split, const Dim& length) {
  const auto sizes = known_dims(split);
  if (!sizes || sizes->empty()) return Dim::unknown();
  const Dim& first = sizes->front();
  const bool is_common =
      split->rank() == 0 ? floor_mod(length, first) == 0 : std::ranges::count(*sizes, first) == std::ssize(*sizes);
  return is_common ? first : Dim::unknown();
}

void infer_split_to_sequence(const Node& node, std::span<Facts> out) {
  const Value& whole = required_operand(node, 0);
  out[0].type = Type::sequence(Type::tensor(whole.element_type()));
  if (!whole.shape()) return;
  Shape shape = *whole.shape();
  const int64_t axis = normalize_axis(node.attribute<int64_t>("axis"), shape.size());
  const Value* split = node.operand(1);
  const bool keeps_axis = node.attribute<int64_t>("keepdims") != 0;
  // The spec ignores keepdims beside any `split`, but ONNX Runtime only beside a list of sizes.
  if (split && !keeps_axis && (split->rank() != 1 || known_count(split) < 1)) return;
  shape[axis] = split ? common_part(split, shape[axis]) : 1;
  if (!split && !keeps_axis) shape.erase(shape.begin() + axis);
  out[0].type = Type::sequence(Type::tensor(whole.element_type(), std::move(shape)));
}

Ints parts_of_size(const Call& call, int64_t length, int64_t size) {
  require(size > 0, "the size of the parts must be positive");
  reserve_work(call, length / size, sizeof(Tensor));
  Ints sizes(length / size, size);
  if (length % size != 0) sizes.push_back(length % size);
  return sizes;
}

std::vector<Data> run_split_to_sequence(const Call& call) {
  const Tensor& whole = call.tensor(0);
  const int64_t axis = normalize_axis(call.attribute<int64_t>("axis"), whole.rank());
  const bool is_given = call.has(1) && call.tensor(1).count() > 0;
  const bool is_list = is_given && call.tensor(1).rank() > 0;
  const bool drops_axis = !is_list && call.attribute<int64_t>("keepdims") == 0;
  if (call.has(1) && (drops_axis || !is_given))
    call.not_portable("keepdims beside a single size, or an empty list of sizes");
  const Ints sizes =
      is_list ? list_operand(call, 1) : parts_of_size(call, whole.shape()[axis], is_given ? int_operand(call, 1) : 1);
  Sequence sequence{whole.type(), split_along(call, whole, axis, sizes)};
  if (drops_axis) {
    Ints shape = whole.shape();
    shape.erase(shape.begin() + axis);
    for (Tensor& item : sequence.items) item = item.reshaped(shape);
  }
  return {std::move(sequence)};
}

template <class T>
std::vector<T> with_joined_axis(const Node& node, std::vector<T> shape) {
  if (node.attribute<int64_t>("new_axis") != 0) {
    shape.insert(shape.begin() + normalize_axis(node.attribute<int64_t>("axis"), shape.size() + 1), 1);
  }
  return shape;
}

void infer_concat_from_sequence(const Node& node, std::span<Facts> out) {
  const Type item = item_type(node);
  if (!item.is_tensor()) return;
  out[0].type = Type::tensor(item.element);
  if (!item.shape) return;
  Shape& shape = out[0].type.shape.emplace(with_joined_axis(node, *item.shape));
  shape[normalize_axis(node.attribute<int64_t>("axis"), shape.size())] = Dim::unknown();
}

std::vector<Data> run_concat_from_sequence(const Call& call) {
  std::vector<Tensor> parts = copy_of_operand(call).items;
  for (Tensor& part : parts) part = part.reshaped(with_joined_axis(call.node(), part.shape()));
  return {join_along(call, std::move(parts), call.attribute<int64_t>("axis"))};
}

}  // namespace

void add_sequence_ops(Definitions& all) {
  all.push_back({"SequenceEmpty", infer_empty, run_empty, never_fails});
  all.push_back({"SequenceConstruct", infer_construct, run_construct, never_fails});
  all.push_back(
      {"SequenceInsert", infer_insert, run_insert, [](const Node& node) { return node.operand(2) != nullptr; }});
  all.push_back({"SequenceAt", infer_at, run_at});
  all.push_back({"SequenceErase", infer_erase, run_erase});
  all.push_back({"SequenceLength", infer_length, run_length, never_fails});
  all.push_back({"SequenceMap", infer_map, run_map});
  all.push_back({"SplitToSequence", infer_split_to_sequence, run_split_to_sequence});
  all.push_back({"ConcatFromSequence", infer_concat_from_sequence, run_concat_from_sequence});
}

}  // namespace regraft::ops
