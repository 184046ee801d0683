// Ops whose meaning has changed, in terms of the newest ones.
#include <algorithm>

#include "regraft/core/forbidding.h"
#include "regraft/passes/lowering/table.h"

namespace regraft::passes::lowering {
namespace {

// They took all the axes from `axis` on as one.
Results upgrade_softmax(Builder& b) {
  const Name op = written_op(b.node());
  const Attributes last{{"axis", int64_t{-1}}};
  Value* x = b.in();
  if (b.integer("axis") == -1) return b.op(op, {x}, last);
  if (x->shape()) {
    Ints wide = axes_between(b.axis(), rank_of(x));
    std::erase_if(wide, [&](int64_t axis) { return shape_of(x)[axis] == 1; });
    if (wide.empty() || wide[0] == rank_of(x) - 1) return b.op(op, {x}, last);
    if (wide.size() == 1) return b.op(op, {x}, {{"axis", wide[0]}});
  }
  return b.reshape(b.op(op, {b.op("Flatten", {x}, {{"axis", b.integer("axis")}})}, last), b.shape(x));
}

// The nearest element was the one before where an axis grew, and the one after where it shrank.
Results upgrade_resize(Builder& b) {
  const std::string mode = b.text("mode") == "nearest" ? "nearest" : "linear";
  const auto resize = [&](Value* x, Value* scales, const char* rounding) {
    Attributes attributes{{"mode", mode}, {"coordinate_transformation_mode", std::string("asymmetric")}};
    if (mode == "nearest") attributes.set("nearest_mode", std::string(rounding));
    return b.op("Resize", {x, nullptr, scales}, attributes);
  };
  Value* scales = b.in(1);
  const auto may_have = [&](const auto& test) {
    return !scales->constant() || std::ranges::any_of(scales->constant()->to_doubles(), test);
  };
  const bool shrinks = !b.node().is("Upsample") && may_have([](double scale) { return scale < 1; });
  if (mode != "nearest" || !shrinks) return resize(b.in(), scales, "floor");
  if (!may_have([](double scale) { return scale > 1; })) return resize(b.in(), scales, "ceil");
  Value* one = b.like(scales, 1);
  return resize(resize(b.in(), b.op("Min", {scales, one}), "ceil"), b.op("Max", {scales, one}), "floor");
}

Results upgrade_scatter(Builder& b) { return b.op("ScatterElements", b.node().operands(), b.node().attributes()); }

// It had a scale and a bias for each group.
Results upgrade_group_norm(Builder& b) {
  Value* channels = b.size(b.in(), 1);
  Value* each = b.concat({b.list({1}), b.op("Div", {channels, b.list({b.integer("num_groups")})})});
  const auto per_channel = [&](Value* per_group) {
    return b.reshape(b.op("Expand", {b.unsqueeze(per_group, {1}), each}), channels);
  };
  return b.op("GroupNormalization", {b.in(), per_channel(b.in(1)), per_channel(b.in(2))}, b.node().attributes());
}

// The spec left the mask open outside training, and ONNX Runtime gave zeros.
Results upgrade_dropout(Builder& b) {
  if (!b.wants(1)) return b.in();
  const Tensor zero = TensorBuffer(b.node().output(1)->element_type(), {1}).finish();
  return Values{b.in(), b.op("ConstantOfShape", {b.shape(b.in())}, {{"value", zero}})};
}

}  // namespace

Table upgrades() {
  return {
      {"upgrade-softmax",
       {"Softmax_v1", "Softmax_v11", "LogSoftmax_v1", "LogSoftmax_v11", "Hardmax_v1", "Hardmax_v11"},
       upgrade_softmax},
      {"upgrade-resize", {"Upsample", "Resize_v10"}, upgrade_resize},
      {"upgrade-scatter", {"Scatter"}, upgrade_scatter},
      {"upgrade-group-norm", {"GroupNormalization_v18"}, upgrade_group_norm},
      {"upgrade-batch-norm", {"BatchNormalization_v7", "BatchNormalization_v9"}, batch_norm_by_arithmetic},
      {"upgrade-dropout", {"Dropout_v7", "Dropout_v10"}, upgrade_dropout},
  };
}

}  // namespace regraft::passes::lowering
