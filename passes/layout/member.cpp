#include "regraft/passes/layout/member.h"

#include <algorithm>
#include <ranges>

#include "regraft/core/control_flow.h"
#include "regraft/core/error.h"
#include "regraft/core/ops/structure/transpose.h"
#include "regraft/passes/linear/idioms.h"
#include "regraft/passes/loops/port_axes.h"

namespace regraft::passes {
namespace {

using Block = Layout::Block;

// The frame's layout, from that of one tensor. The axes that the tensor lacks stay where they are.
Layout lifted(Layout layout, const Frame::Tensor& tensor, size_t rank) {
  for (Block& block : layout.blocks) {
    for (int64_t& axis : block.axes) axis = tensor.axes[axis];
  }
  for (int64_t axis = 0; std::cmp_less(axis, rank); ++axis) {
    if (std::ranges::contains(tensor.axes, axis)) continue;
    auto place = layout.blocks.begin();
    for (int64_t ahead = 0; ahead < axis && place != layout.blocks.end();) ahead += std::ssize(place++->axes);
    layout.blocks.insert(place, {{axis}, {1}});
  }
  return layout;
}

// A tensor's layout, from the frame's. Where axes are merged or split it must have the sizes of `origin`, or only ones.
std::optional<Layout> projected(const Layout& whole, const Frame::Tensor& tensor, const Frame::Tensor& origin,
                                size_t rank) {
  const auto own_axis = [](const Frame::Tensor& of, int64_t axis) {
    const auto found = std::ranges::find(of.axes, axis);
    return found == of.axes.end() ? -1 : found - of.axes.begin();
  };
  const auto size = [&](const Frame::Tensor& of, int64_t axis) {
    const int64_t own = own_axis(of, axis);
    return own < 0 ? Dim(1) : (*of.value->shape())[own];
  };
  Layout layout;
  layout.blocks.reserve(whole.blocks.size());
  for (const Block& block : whole.blocks) {
    Block own;
    for (const int64_t axis : block.axes) {
      if (own_axis(tensor, axis) >= 0) own.axes.push_back(own_axis(tensor, axis));
    }
    if (own.axes.empty()) {
      const bool is_implied =
          tensor.broadcasts ? layout.blocks.empty() && tensor.axes.size() < rank : !block.axes.empty();
      if (is_implied) continue;
    }
    if (own.axes.size() != block.axes.size() && !tensor.broadcasts) return std::nullopt;
    const auto all_axes = [&](const auto& holds) { return std::ranges::all_of(block.axes, holds); };
    if (block.is_plain()) {
      own.sizes = {size(tensor, block.axes[0])};
    } else if (all_axes([&](int64_t axis) { return size(tensor, axis) == size(origin, axis); })) {
      own.sizes = block.sizes;
    } else if (all_axes([&](int64_t axis) { return size(tensor, axis) == 1; })) {
      own.sizes.assign(block.sizes.size(), 1);
    } else {
      return std::nullopt;
    }
    layout.blocks.push_back(std::move(own));
  }
  return layout;
}

bool is_reduction(const Node& node) { return node.op().text().starts_with("Reduce"); }

bool keeps_its_axes(const Member& member) {
  const Node* node = member.node;
  const Frame& frame = member.frame;
  const Layout& layout = member.layout;
  const auto is_acted = [&](int64_t axis) { return std::ranges::contains(frame.acted, axis); };
  for (const int64_t axis : frame.acted) {
    const Block& block = layout.block_of(axis);
    const bool is_reduced_whole =
        is_reduction(*node) && !block.sizes.empty() && std::ranges::all_of(block.axes, is_acted);
    if (!block.is_plain() && !is_reduced_whole) return false;
  }
  for (size_t back = 1; back <= frame.trailing; ++back) {
    const Block& block = layout.block_of(static_cast<int64_t>(frame.rank - back));
    if (!block.is_plain() || &block + back != std::to_address(layout.blocks.end())) return false;
  }
  // Without a list of axes, a reduction would take new unit axes as well.
  return !is_reduction(*node) || frame.axes_operand || layout.only_permutes();
}

std::optional<Cost> cost_of_port(const Member& member) {
  const Port& port = *member.port;
  if (!has_axis(port.role())) return Cost();
  // What the runtime does for each axis, and survives, must stay as it is.
  const int64_t axis = member.frame.acted[0];
  if (member.layout.position_of(axis) != axis) return std::nullopt;
  if (axis != 0 && may_be_empty(*member.slots[0].value)) return std::nullopt;
  // After zero trips, a stack's other sizes are not those that a reshape would expect.
  if (port.output() && !member.layout.only_permutes() && !runs_at_least_once(port.node())) return std::nullopt;
  return Cost();
}

bool is_resize(const Node& node) { return node.op().text().starts_with("Resize") || node.is("Upsample"); }

// Runtimes resize well, and in most modes at all, only behind a batch axis and a channel axis.
bool has_channels_first(const Member& member) {
  return member.layout.only_permutes() &&
         std::ranges::all_of(member.frame.acted, [&](int64_t axis) { return member.layout.position_of(axis) >= 2; });
}

// Runtimes fuse a sum into the LayerNorm after it only at rank 3. A bias fuses with the Gelu after it, but at rank 2 it
// goes into a Gemm.
bool loses_fusion(const Node& node, size_t old_rank, size_t rank) {
  if (node.is("LayerNormalization")) return old_rank == 3 && rank != 3 && node.operand(0)->produced_by("Add");
  return node.is("Add") && old_rank > 2 && rank == 2 && linear::has_fused_reader(node);
}

std::optional<Cost> cost_of_node(const Member& member) {
  const Node& node = *member.node;
  if (is_resize(node) && !has_channels_first(member)) return std::nullopt;
  if (loses_fusion(node, member.frame.rank, member.layout.shape().size())) return std::nullopt;
  // A list that is computed takes a Gather, as does a Shape's result.
  const auto is_computed = [&](const Frame::List& list) { return !node.operand(list.operand)->constant(); };
  Cost cost{.nodes = std::ranges::count_if(member.frame.lists, is_computed) + node.is("Shape")};
  if (cost.nodes > 0 && !node.is("Shape") && !member.layout.only_permutes()) return std::nullopt;
  if (node.is("Softmax") || node.is("LogSoftmax") || node.is("Hardmax")) {
    // Along any other axis than the last, runtimes transpose there and back.
    const int64_t axis = member.frame.acted[0];
    const bool was_last = std::cmp_equal(axis + 1, member.frame.rank);
    const bool is_last = member.layout.position_of(axis) + 1 == std::ssize(member.layout.shape());
    if (was_last != is_last) cost.moved = (was_last ? 2 : -2) * typical_traffic(*node.output());
  }
  return cost;
}

std::optional<Member> framed_member(Member member, const Member::Slot& slot) {
  const auto& tensors = member.frame.tensors;
  const auto origin = std::ranges::find_if(
      tensors, [&](const Frame::Tensor& tensor) { return tensor.value == slot.value && tensor.use == slot.use; });
  if (origin == tensors.end()) return std::nullopt;
  member.layout = lifted(slot.layout, *origin, member.frame.rank);
  if (!keeps_its_axes(member)) return std::nullopt;
  for (const Frame::Tensor& tensor : tensors) {
    auto layout = projected(member.layout, tensor, *origin, member.frame.rank);
    if (!layout || (&tensor == &*origin && !layout->acts_like(slot.layout, *slot.value->shape()))) return std::nullopt;
    member.slots.push_back({tensor.value, tensor.use, std::move(*layout)});
  }
  const auto cost = member.port ? cost_of_port(member) : cost_of_node(member);
  if (!cost) return std::nullopt;
  member.cost = *cost;
  return member;
}

// A permutation passes through a reshape if it keeps together the axes that the reshape merges or splits.
std::optional<Layout> beyond_reshape(const Layout& layout, const Shape& near, const Shape& far) {
  const auto matched = Layout::reshaped(far, identity_permutation(far.size()), near);
  if (!matched) return std::nullopt;
  const Ints position = inverse(layout.perm());
  Ints keys;
  int64_t key = -1;
  auto next = position.begin();
  for (const auto& [axes, sizes] : matched->blocks) {
    for (int64_t k = 0; k < std::ssize(sizes); ++k, ++next) {
      if (k > 0 && *next != key + 1) return std::nullopt;
      key = *next;
    }
    keys.insert(keys.end(), axes.size(), key);
  }
  Ints perm = identity_permutation(far.size());
  std::ranges::stable_sort(perm, {}, [&](int64_t axis) { return keys[axis]; });
  return Layout::transposed(far, perm);
}

// A reshape passes through a Transpose that keeps together the axes that it merges. `far_axis` maps the near side's
// axes to the far side's. Also gives the permutation from the near side's new layout to the far side's.
std::optional<std::pair<Layout, Ints>> beyond_transpose(const Layout& layout, const Ints& far_axis) {
  std::vector<std::tuple<int64_t, int64_t, Block>> placed;
  int64_t key = -1;
  int64_t position = 0;
  for (Block block : layout.blocks) {
    for (size_t k = 0; k < block.axes.size(); ++k) {
      block.axes[k] = far_axis[block.axes[k]];
      if (k > 0 && block.axes[k] != key + 1) return std::nullopt;
      key = block.axes[k];
    }
    placed.emplace_back(key, position, block);
    position += std::ssize(block.sizes);
  }
  std::ranges::stable_sort(placed, {}, [](const auto& entry) { return std::get<0>(entry); });
  Layout far;
  Ints perm;
  for (auto& [unused, start, block] : placed) {
    for (int64_t k = 0; k < std::ssize(block.sizes); ++k) perm.push_back(start + k);
    far.blocks.push_back(std::move(block));
  }
  return {{std::move(far), std::move(perm)}};
}

// A view is better merged than passed: with a neighbour, or with a layout of its own kind.
std::optional<Member> view_member(Node& node, const Member::Slot& near) {
  const Shape& shape = *near.value->shape();
  const bool is_passed = moves_data(node)
                             ? is_identity(near.layout.perm()) && near.layout.shape().size() != shape.size()
                             : near.layout.only_permutes() && near.layout.moves_data(shape);
  if (!is_passed || (near.use && near.use != node.inputs()[0]) || chain_starting_at(&node).size() > 1 ||
      chain_ending_at(*node.output()).size() > 1) {
    return std::nullopt;
  }
  Member member{.node = &node, .slots = {{node.operand(0), node.inputs()[0]}, {node.output()}}};
  member.slots[near.use ? 0 : 1].layout = near.layout;
  Member::Slot& far = member.slots[near.use ? 1 : 0];
  if (moves_data(node)) {
    const Ints perm = *permutation_of(node);
    auto beyond = beyond_transpose(near.layout, near.use ? inverse(perm) : perm);
    if (!beyond) return std::nullopt;
    far.layout = std::move(beyond->first);
    member.route.perm = near.use ? beyond->second : inverse(beyond->second);
    return member;
  }
  auto layout = beyond_reshape(near.layout, shape, *far.value->shape());
  if (!layout) return std::nullopt;
  far.layout = std::move(*layout);
  member.route.after = member.slots[1].layout.shape();
  return has_constant_reshape(member.slots[0].layout.shape(), *member.route.after) ? std::optional(member)
                                                                                   : std::nullopt;
}

Value* reordered_list(Patch& patch, const Member& member, const Frame::List& list) {
  Value* value = member.node->operand(list.operand);
  const auto rank = static_cast<int64_t>(member.frame.rank);
  // For each new entry, the old one. Negative for a neutral one.
  Ints sources;
  for (int64_t half = 0; std::cmp_less(half, list.halves); ++half) {
    for (const Block& block : member.layout.blocks) {
      sources.insert(sources.end(), block.sizes.size(), block.is_plain() ? half * rank + block.axes[0] : -1);
    }
  }
  const Tensor* tensor = value->constant();
  if (!tensor) return patch.add("Gather", {value, patch.list(sources)});
  const auto pick = [&]<class T>(const std::vector<T>& entries) {
    const int64_t missing = rank * static_cast<int64_t>(list.halves) - std::ssize(entries);
    std::vector<T> picked;
    for (const int64_t source : sources) picked.push_back(source < missing ? list.neutral : entries[source - missing]);
    return picked;
  };
  const Ints shape{std::ssize(sources)};
  return patch.constant(is_float(tensor->type())
                            ? Tensor::from_doubles(tensor->type(), shape, pick(tensor->to_doubles()))
                            : Tensor::from_ints(tensor->type(), shape, pick(tensor->to_ints())));
}

Value* moved_axes(Patch& patch, const Member& member) {
  Ints axes;
  for (const int64_t axis : member.frame.acted) {
    const Block& block = member.layout.block_of(axis);
    if (block.axes[0] != axis) continue;
    for (int64_t k = 0; k < std::ssize(block.sizes); ++k) axes.push_back(member.layout.position_of(axis) + k);
  }
  if (is_reduction(*member.node)) std::ranges::sort(axes);
  // A Slice's lists have one type.
  const Value* old = member.node->operand(*member.frame.axes_operand);
  const Value* like = old ? old : member.node->operand(1);
  return patch.constant(
      Tensor::from_ints(like->element_type(), like->rank() == 0 ? Ints() : Ints{std::ssize(axes)}, axes));
}

Value* shape_in_old_order(Patch& patch, const Member& member, Value* data) {
  const Attributes& attributes = member.node->attributes();
  const auto rank = static_cast<int64_t>(member.frame.rank);
  const auto bound = [&](int64_t axis) { return std::clamp<int64_t>(axis + (axis < 0) * rank, 0, rank); };
  Ints axes;
  for (int64_t axis = bound(attributes.get_or<int64_t>("start", 0)); axis < bound(attributes.get_or("end", rank));
       ++axis) {
    axes.push_back(member.layout.position_of(axis));
  }
  return patch.add("Gather", {patch.add("Shape", {data}), patch.list(axes)});
}

}  // namespace

std::optional<Member> member_at(const Member::Slot& slot) {
  Port* port = slot.use ? slot.use->port() : slot.value->port();
  Node* node = port ? &port->node() : slot.use ? slot.use->user() : slot.value->producer();
  if (!node) return std::nullopt;
  if (is_view(*node)) return view_member(*node, slot);
  auto frame = port ? frame_of(*port) : frame_of(*node);
  return frame ? framed_member({node, port, std::move(*frame)}, slot) : std::nullopt;
}

Values rebuild(Patch& patch, const Member& member, Values operands) {
  const Node& node = *member.node;
  const Frame& frame = member.frame;
  if (is_view(node)) return {member.route.follow(patch, operands[0])};
  if (node.is("Shape")) return {shape_in_old_order(patch, member, operands[0])};
  Attributes attributes = node.attributes();
  if (frame.has_axis_attribute) {
    const int64_t start = node.attributes().get_or<int64_t>("axis", 0) < 0 ? std::ssize(member.layout.shape()) : 0;
    attributes.set("axis", member.layout.position_of(frame.acted[0]) - start);
  }
  if (frame.axes_operand) {
    operands.resize(std::max(operands.size(), *frame.axes_operand + 1));
    operands[*frame.axes_operand] = moved_axes(patch, member);
  }
  for (const Frame::List& list : frame.lists) operands[list.operand] = reordered_list(patch, member, list);
  const Node& made = patch.add_node(node.graph(), node.op(), operands, attributes, node.outputs().size());
  return std::ranges::to<Values>(made.outputs());
}

}  // namespace regraft::passes
