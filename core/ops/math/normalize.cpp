// Normalizations.

#include <algorithm>
#include <cmath>

#include "regraft/core/ops/math/families.h"
#include "regraft/core/ops/math/inference.h"
#include "regraft/core/ops/math/rows.h"

namespace regraft::ops {
namespace {

using Numbers = Array<double>;

struct Moments {
  double mean = 0;
  double variance = 0;
};

enum class Center { Mean, Zero };

Moments moments_of(std::span<const double> row, Center center) {
  const auto count = static_cast<double>(row.size());
  Moments moments;
  if (center == Center::Mean) moments.mean = std::ranges::fold_left(row, 0.0, std::plus()) / count;
  for (const double value : row) moments.variance += (value - moments.mean) * (value - moments.mean) / count;
  return moments;
}

Numbers load_input(const Call& call) {
  if (call.tensor(0).count() == 0) call.not_portable("normalizing an empty tensor");
  return load_moderate(call, call.tensor(0));
}

double epsilon_of(const Call& call) { return call.node().attributes().get_or<float>("epsilon", 0); }

void standardize_row(const Call& call, std::span<double> row, const Moments& moments) {
  const double spread = moments.variance + epsilon_of(call);
  if (!(spread > 1e-30)) call.not_portable("normalizing by a deviation of zero");
  const double deviation = std::sqrt(spread);
  for (double& value : row) value = (value - moments.mean) / deviation;
}

// Gives each row over `axes` a mean of 0 and a variance of 1, and returns what they were.
std::vector<Moments> standardize(const Call& call, Numbers& x, const Ints& axes, Center center = Center::Mean) {
  Rows<double> rows(std::move(x), axes);
  std::vector<Moments> all;
  for (int64_t k = 0; k < rows.count(); ++k) {
    all.push_back(moments_of(rows[k], center));
    standardize_row(call, rows[k], all.back());
  }
  x = std::move(rows).restored();
  return all;
}

template <class Combine>
void apply(Numbers& x, const Numbers& parameter, Combine combine) {
  Walk walk = Walk::broadcasting(parameter.shape, x.shape);
  for (double& value : x.values) value = combine(value, parameter.values[walk.next()]);
}

Numbers per_channel(const Call& call, size_t index) {
  const Tensor& x = call.tensor(0);
  require(x.rank() >= 2, "its input has no channel axis");
  if (call.tensor(index).rank() != 1) throw Unsupported("its parameters are not per channel");
  require(call.tensor(index).count() == x.shape()[1], "operand {} must have one element for each channel", index);
  Numbers parameter = load_moderate(call, call.tensor(index));
  parameter.shape.resize(x.rank() - 1, 1);
  return parameter;
}

Tensor scale_and_shift_channels(const Call& call, Numbers x) {
  apply(x, per_channel(call, 1), std::multiplies());
  apply(x, per_channel(call, 2), std::plus());
  return store(call, call.tensor(0).type(), x);
}

std::vector<Data> run_batch_norm(const Call& call) {
  const bool is_training = flag(call.node(), "training_mode");
  if (!is_training && call.node().outputs().size() > 1) throw Unsupported("its statistics are not defined");
  Numbers means = per_channel(call, 3);
  Numbers variances = per_channel(call, 4);
  Ints axes = axes_from(2, call.tensor(0).rank());
  axes.insert(axes.begin(), 0);
  Rows<double> channels(load_input(call), axes);
  const double momentum = call.attribute<float>("momentum");
  for (int64_t k = 0; k < channels.count(); ++k) {
    const Moments used =
        is_training ? moments_of(channels[k], Center::Mean) : Moments{means.values[k], variances.values[k]};
    standardize_row(call, channels[k], used);
    means.values[k] = std::lerp(used.mean, means.values[k], momentum);
    variances.values[k] = std::lerp(used.variance, variances.values[k], momentum);
  }
  means.shape = variances.shape = call.tensor(3).shape();
  return {scale_and_shift_channels(call, std::move(channels).restored()), store(call, call.tensor(3).type(), means),
          store(call, call.tensor(4).type(), variances)};
}

void infer_batch_norm(const Node& node, std::span<Facts> outputs) {
  infer_like_operand(node, outputs);
  for (Facts& statistic : outputs.subspan(1))
    statistic.type = Type::tensor(operand_type(node, 3), operand_shape(node, 3));
}

// For ops whose other operands all have one element for each channel.
bool channel_norm_can_fail(const Node& node) {
  const auto& x = operand_shape(node, 0);
  if (!x || x->size() < (node.is("InstanceNormalization") ? 3 : 2) || flag(node, "training_mode")) return true;
  for (size_t k = 1; k < node.operand_count(); ++k) {
    if (operand_shape(node, k) != Shape{(*x)[1]}) return true;
  }
  return false;
}

std::vector<Data> run_instance_norm(const Call& call) {
  Numbers x = load_input(call);
  standardize(call, x, axes_from(2, x.shape.size()));
  return {scale_and_shift_channels(call, std::move(x))};
}

Ints trailing_axes(const Node& node, size_t rank) {
  return axes_from(normalize_axis(node.attribute<int64_t>("axis"), rank), rank);
}

std::vector<Data> run_layer_norm(const Call& call) {
  Numbers x = load_input(call);
  const Ints axes = trailing_axes(call.node(), x.shape.size());
  const std::vector<Moments> moments = standardize(call, x, axes);
  apply(x, load_moderate(call, call.tensor(1)), std::multiplies());
  if (call.has(2)) apply(x, load_moderate(call, call.tensor(2)), std::plus());
  std::vector<Data> outputs{store(call, call.tensor(0).type(), x)};
  const ElementType type = type_attribute(call.node(), "stash_type");
  while (outputs.size() < call.node().outputs().size()) {
    Numbers statistic = blank<double>(call, type, reduced_shape(x.shape, axes, true));
    std::ranges::transform(moments, statistic.values.begin(), [&](const Moments& row) {
      return outputs.size() == 1 ? row.mean : 1 / std::sqrt(row.variance + epsilon_of(call));
    });
    outputs.emplace_back(store(call, type, statistic));
  }
  return outputs;
}

void infer_layer_norm(const Node& node, std::span<Facts> outputs) {
  infer_like_operand(node, outputs);
  for (Facts& statistic : outputs.subspan(1)) statistic.type = Type::tensor(type_attribute(node, "stash_type"));
  const auto& x = operand_shape(node, 0);
  if (!x) return;
  for (Facts& statistic : outputs.subspan(1))
    statistic.type.shape = reduced_shape(*x, trailing_axes(node, x->size()), true);
}

// For ops whose other operands span the normalized axes.
bool trailing_norm_can_fail(const Node& node) {
  const auto& x = operand_shape(node, 0);
  if (!x) return true;
  const Shape normalized = permuted(*x, trailing_axes(node, x->size()));
  for (size_t k = 1; k < node.operand_count(); ++k) {
    if (node.operand(k) && operand_shape(node, k) != normalized) return true;
  }
  return !provably_less(0, product(normalized));
}

std::vector<Data> run_rms_norm(const Call& call) {
  Numbers x = load_input(call);
  standardize(call, x, trailing_axes(call.node(), x.shape.size()), Center::Zero);
  apply(x, load_moderate(call, call.tensor(1)), std::multiplies());
  return {store(call, call.tensor(1).type(), x)};
}

void infer_rms_norm(const Node& node, std::span<Facts> outputs) {
  outputs[0].type = Type::tensor(operand_type(node, 1), operand_shape(node, 0));
}

std::vector<Data> run_mean_variance_norm(const Call& call) {
  Numbers x = load_input(call);
  const Ints axes = normalize_axes(call.attribute<Ints>("axes"), x.shape.size());
  if (axes.empty()) call.not_portable("normalizing over no axes");
  // The spec adds 1e-9 to the deviation, and ONNX Runtime adds nothing.
  for (const Moments& row : standardize(call, x, axes)) {
    if (row.variance < 1e-6) call.not_portable("normalizing by a tiny deviation");
  }
  return {store(call, call.tensor(0).type(), x)};
}

std::vector<Data> run_lp_norm(const Call& call) {
  const Tensor& x = call.tensor(0);
  const auto power = call.attribute<int64_t>("p");
  require(power == 1 || power == 2, "p must be 1 or 2, not {}", power);
  Rows<double> rows(load_input(call), {normalize_axis(call.attribute<int64_t>("axis"), x.rank())});
  for (int64_t k = 0; k < rows.count(); ++k) {
    double total = 0;
    for (const double value : rows[k]) total += power == 1 ? std::abs(value) : value * value;
    if (total > 0 && total < 1e-30) call.not_portable("a norm that may underflow");
    const double norm = power == 1 ? total : std::sqrt(total);
    for (double& value : rows[k]) value = norm == 0 ? 0 : value / norm;
  }
  return {store(call, x.type(), std::move(rows).restored())};
}

std::vector<Data> run_lrn(const Call& call) {
  const Tensor& x = call.tensor(0);
  const auto size = call.attribute<int64_t>("size");
  require(size > 0, "the size must be positive");
  spend(call, {x.count(), size});
  const double alpha = call.attribute<float>("alpha") / static_cast<double>(size);
  const double beta = call.attribute<float>("beta");
  const double bias = call.attribute<float>("bias");
  Rows<double> rows(load_input(call), {normalize_axis(1, x.rank())});
  for (int64_t index = 0; index < rows.count(); ++index) {
    const std::vector<double> row(rows[index].begin(), rows[index].end());
    for (int64_t k = 0; k < std::ssize(row); ++k) {
      double total = 0;
      const int64_t last = std::min(std::ssize(row) - 1, k + size / 2);
      for (int64_t j = std::max<int64_t>(0, k - (size - 1) / 2); j <= last; ++j) total += row[j] * row[j];
      rows[index][k] /= std::pow(bias + alpha * total, beta);
    }
  }
  return {store(call, x.type(), std::move(rows).restored())};
}

}  // namespace

void add_normalize_ops(Definitions& all) {
  all.push_back({"BatchNormalization", infer_batch_norm, run_batch_norm, channel_norm_can_fail});
  all.push_back({"InstanceNormalization", infer_like_operand, run_instance_norm, channel_norm_can_fail});
  all.push_back({"LayerNormalization", infer_layer_norm, run_layer_norm, trailing_norm_can_fail});
  all.push_back({"RMSNormalization", infer_rms_norm, run_rms_norm, trailing_norm_can_fail});
  all.push_back({"MeanVarianceNormalization", infer_like_operand, run_mean_variance_norm});
  all.push_back({"LpNormalization", infer_like_operand, run_lp_norm});
  all.push_back({"LRN", infer_like_operand, run_lrn});
  all.push_back({"GroupNormalization", infer_like_operand});
}

}  // namespace regraft::ops
