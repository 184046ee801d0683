// A constant scale and shift of each channel moves into the weights and bias of the layer before it.
//
//   BatchNormalization(Conv(x, w, b), ...)   =>   Conv(x, w * scale, b * scale + shift)
#include <algorithm>
#include <cmath>

#include "regraft/core/deferred.h"
#include "regraft/passes/folding/growth.h"
#include "regraft/passes/fusion/family.h"

namespace regraft::passes {
namespace {

using Numbers = std::vector<double>;

struct Affine {
  // Empty for none.
  Numbers scale;
  Numbers shift;
};

// A Conv, ConvTranspose or Gemm with constant weights. Its channels are axis 1 of its result.
struct Layer {
  const Node& node;
  Tensor weights;
  int64_t channels = 0;

  static std::optional<Layer> producing(const Value& value) {
    const Node* node = value.producer();
    if (!node || !(node->is("Conv") || node->is("ConvTranspose") || node->is("Gemm"))) return std::nullopt;
    const Tensor* weights = node->operand(1)->constant();
    if (!weights || !is_float(weights->type()) || weights->rank() < 2 || weights->count() == 0) return std::nullopt;
    Layer layer{*node, *weights};
    layer.channels = weights->shape()[layer.channel_axis()] * layer.groups();
    return layer;
  }

  int64_t channel_axis() const {
    return node.is("Gemm") ? node.attribute<int64_t>("transB") == 0 : node.is("ConvTranspose");
  }
  // How many blocks of channels share the weights' channel axis.
  int64_t groups() const { return node.is("ConvTranspose") ? node.attribute<int64_t>("group") : 1; }

  Tensor scaled_weights(const Numbers& scale) const {
    if (groups() == 1) return scaled(weights, scale, channel_axis());
    // ConvTranspose has [inputs, channels / groups, kernel...], and each group of inputs feeds its own channels.
    const int64_t inputs = weights.shape()[0];
    const int64_t width = weights.shape()[1];
    Numbers factors(inputs * width);
    for (int64_t k = 0; k < inputs * width; ++k) factors[k] = scale[k / width * groups() / inputs * width + k % width];
    const Tensor rows = weights.reshaped({inputs * width, weights.count() / inputs / width});
    return scaled(rows, factors, 0).reshaped(weights.shape());
  }
};

// One number for each channel, if the constant varies along no other axis of a result of this rank.
std::optional<Numbers> per_channel(const Value* value, size_t rank, int64_t channels) {
  const Tensor* tensor = value->constant();
  if (!tensor || tensor->rank() > rank || (tensor->count() != 1 && tensor->count() != channels)) return std::nullopt;
  if (tensor->count() == 1) return Numbers(channels, tensor->to_doubles()[0]);
  const bool is_on_channels = tensor->rank() + 1 >= rank && tensor->shape()[tensor->rank() + 1 - rank] == channels;
  return is_on_channels ? std::optional(tensor->to_doubles()) : std::nullopt;
}

std::optional<Numbers> bias_of(const Layer& layer) {
  const Value* given = layer.node.operand(2);
  if (!given) return Numbers(layer.channels, 0);
  auto bias = per_channel(given, 2, layer.channels);
  if (bias && layer.node.is("Gemm")) {
    for (double& term : *bias) term *= layer.node.attribute<float>("beta");
  }
  return bias;
}

bool all_finite(const Tensor& tensor) {
  return std::ranges::all_of(tensor.to_doubles(), [](double value) { return std::isfinite(value); });
}

// Scaled weights must neither overflow nor vanish. With a moderate scale, only f16 can, so only f16 is read.
bool stays_in_range(const Tensor& before, const Tensor& after, const Numbers& scale) {
  const auto is_moderate = [](double factor) { return factor == 0 || std::abs(std::log10(std::abs(factor))) < 12; };
  if (!std::ranges::all_of(scale, is_moderate)) return false;
  if (before.type() != ElementType::F16) return true;
  constexpr double kLeastAccurate = 0x1p-14;
  double total = 0;
  for (const double weight : after.to_doubles()) total += std::abs(weight);
  return std::isfinite(total) && total / static_cast<double>(after.count()) > 8 * kLeastAccurate;
}

class Absorber {
 public:
  explicit Absorber(std::optional<size_t> limit) : limit_(limit) {}

  Outcome absorb(Node& node, const Layer& layer, const Affine& affine, Patch& patch) {
    if (!layer.node.output()->has_one_use()) return declined("the layer's result has other users");
    auto bias = bias_of(layer);
    if (!bias) return declined("the layer's bias is not a constant for each channel");
    Value* weights = layer.node.operand(1);
    if (!affine.scale.empty()) {
      if (!weights->has_one_use() && layer.weights.byte_size() * (weights->uses().size() - 1) > limit(node.graph())) {
        return declined("the weights are shared, and a copy for each user is over the fold limit");
      }
      const Tensor product = layer.scaled_weights(affine.scale);
      if (!stays_in_range(layer.weights, product, affine.scale)) return declined("the weights would go out of range");
      weights = patch.constant(product);
    }
    for (int64_t k = 0; k < layer.channels; ++k) {
      if (!affine.scale.empty()) (*bias)[k] *= affine.scale[k];
      if (!affine.shift.empty()) (*bias)[k] += affine.shift[k];
    }
    const Tensor new_bias = Tensor::from_doubles(layer.weights.type(), {layer.channels}, *bias);
    if (!all_finite(new_bias)) return declined("the bias would go out of range");
    const bool has_bias = layer.node.operand(2) || !affine.shift.empty();
    Attributes attributes = layer.node.attributes();
    attributes.erase("beta");
    Node& fused = patch.add_node(
        layer.node.op(), {layer.node.operand(0), weights, has_bias ? patch.constant(new_bias) : nullptr}, attributes);
    fused.name = layer.node.name;
    fused.metadata = layer.node.metadata;
    patch.replace(node.output(), fused.output());
    return applied();
  }

 private:
  size_t limit(const Graph& graph) {
    if (!limit_) limit_ = default_fold_limit(graph);
    return *limit_;
  }

  std::optional<size_t> limit_;
};

struct FoldBatchNorm : Absorber {
  Outcome operator()(Node& node, Patch& patch) {
    const auto layer = Layer::producing(*node.operand(0));
    if (!layer) return declined();
    if (node.outputs().size() > 1 || node.attribute<int64_t>("training_mode") != 0)
      return declined("it is in training mode");
    std::vector<Numbers> statistics;
    for (size_t k = 1; k <= 4; ++k) {
      const Tensor* tensor = node.operand(k)->constant();
      if (!tensor || tensor->shape() != Ints{layer->channels}) return declined("its parameters are not constant");
      statistics.push_back(tensor->to_doubles());
    }
    Affine affine{statistics[0], statistics[1]};
    for (int64_t k = 0; k < layer->channels; ++k) {
      affine.scale[k] /= std::sqrt(statistics[3][k] + node.attribute<float>("epsilon"));
      affine.shift[k] -= statistics[2][k] * affine.scale[k];
    }
    return absorb(node, *layer, affine, patch);
  }
};

struct FoldArithmetic : Absorber {
  Outcome operator()(Node& node, Patch& patch) {
    for (size_t side = 0; side < 2; ++side) {
      if (!node.operand(1 - side)->constant()) continue;
      const auto layer = Layer::producing(*node.operand(side));
      if (!layer) continue;
      const auto numbers = per_channel(node.operand(1 - side), layer->weights.rank(), layer->channels);
      if (!numbers) return declined("the constant is not one number for each channel");
      return absorb(node, *layer, node.is("Mul") ? Affine{.scale = *numbers} : Affine{.shift = *numbers}, patch);
    }
    return declined();
  }
};

}  // namespace

Pass channel_affine() {
  return {.name = "channel-affine",
          .summary = "Fold BatchNormalization, and a constant Mul or Add, into the Conv or Gemm before it",
          .after = {"constant-folding"},
          .rewrites = [](const PassOptions& options) {
            const Absorber absorber(options.fold_limit);
            return std::vector<Rewrite>{{"fold-batch-norm", {"BatchNormalization"}, FoldBatchNorm{absorber}},
                                        {"fold-channel-arithmetic", {"Mul", "Add"}, FoldArithmetic{absorber}}};
          }};
}

}  // namespace regraft::passes
