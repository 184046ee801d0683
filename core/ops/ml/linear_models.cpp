// Models that weigh features, or their likeness to support vectors.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "regraft/core/ops/math/curves.h"
#include "regraft/core/ops/math/inference.h"
#include "regraft/core/ops/math/matrix.h"
#include "regraft/core/ops/math/rows.h"
#include "regraft/core/ops/ml/ml.h"

namespace regraft::ops {
namespace {

// The dot product of each sample with each of the `count` rows in an attribute.
Array<double> dot_products(const Call& call, const Array<double>& x, const std::string& name, int64_t count) {
  Array<double> rows{{count, x.shape[1]}, numbers_attribute(call.node(), name)};
  require(count > 0 && std::ssize(rows.values) == element_count(rows.shape), "'{}' must have {} rows of {} numbers",
          name, count, x.shape[1]);
  for (const double value : x.values) {
    if (!(std::abs(value) < 1e15)) call.not_portable("sums of products of huge numbers or NaN");
  }
  return matmul<double>(call, ElementType::F32, x, std::move(rows), true);
}

Array<double> linear_scores(const Call& call, int64_t count) {
  Array<double> scores = dot_products(call, load_samples(call), "coefficients", count);
  const std::vector<double> intercepts = numbers_attribute(call.node(), "intercepts");
  if (!intercepts.empty()) combine_with(scores, Array<double>{{std::ssize(intercepts)}, intercepts}, std::plus());
  return scores;
}

Tensor transformed(const Call& call, Array<double> scores) {
  return finished_scores(call, ElementType::F32, call.attribute<std::string>("post_transform"), std::move(scores));
}

std::vector<Data> run_linear_regressor(const Call& call) {
  return {transformed(call, linear_scores(call, call.attribute<int64_t>("targets")))};
}

std::vector<Data> run_linear_classifier(const Call& call) {
  call.not_portable("which of two nearly equal scores wins");
  const Tensor labels = strings_or_ints(call.node(), "classlabels_strings", "classlabels_ints");
  if (labels.count() < 2 || std::ssize(numbers_attribute(call.node(), "intercepts")) != labels.count()) {
    throw Unsupported("it is implemented only with a score for each class");
  }
  const Array<double> scores = linear_scores(call, labels.count());
  return {best_labels(call, labels, scores), transformed(call, scores)};
}

// Of each sample to each support vector.
Array<double> likenesses(const Call& call, int64_t count) {
  const auto& kernel = call.attribute<std::string>("kernel_type");
  const std::vector<double> parameters = numbers_attribute(call.node(), "kernel_params");
  require(kernel == "LINEAR" || parameters.size() == 3, "its kernel needs three parameters");
  const Array<double> x = load_samples(call);
  Array<double> all = dot_products(call, x, "support_vectors", count);
  if (kernel == "LINEAR") return all;
  const double gamma = parameters[0];
  if (kernel == "POLY" || kernel == "SIGMOID") {
    for (double& value : all.values) {
      value = gamma * value + parameters[1];
      value = kernel == "POLY" ? std::pow(value, parameters[2]) : std::tanh(value);
    }
    return all;
  }
  require(kernel == "RBF", "'{}' is not a kernel", kernel);
  const auto squares = [&](const std::vector<double>& rows, Ints shape) {
    Array<double> sums = blank<double>(call, ElementType::F32, std::move(shape));
    for (size_t k = 0; k < rows.size(); ++k) sums.values[k / x.shape[1]] += rows[k] * rows[k];
    return sums;
  };
  combine_with(all, squares(x.values, {x.shape[0], 1}), [](double dot, double square) { return square - 2 * dot; });
  combine_with(all, squares(numbers_attribute(call.node(), "support_vectors"), {count}),
               [=](double rest, double square) { return std::exp(-gamma * (rest + square)); });
  return all;
}

std::vector<Data> run_svm_regressor(const Call& call) {
  const auto count = call.attribute<int64_t>("n_supports");
  const std::vector<double> rho = numbers_attribute(call.node(), "rho");
  require(!rho.empty(), "attribute 'rho' is missing");
  Array<double> scores =
      dot_products(call, count > 0 ? likenesses(call, count) : load_samples(call), "coefficients", 1);
  const bool is_one_class = flag(call.node(), "one_class");
  if (is_one_class) call.not_portable("the sign of a score that is nearly zero");
  for (double& score : scores.values) score = !is_one_class ? score + rho[0] : score + rho[0] > 0 ? 1 : -1;
  return {transformed(call, scores)};
}

// The probabilities of the classes, from that of each winning against each other: the second method of Wu, Lin and
// Weng. It stops as early as runtimes do, since that shows in the third digit.
std::vector<double> coupled(const std::vector<double>& wins, int64_t count) {
  std::vector<double> form(count * count);
  for (int64_t i = 0; i < count; ++i) {
    for (int64_t j = 0; j < count; ++j) {
      form[i * count + i] += wins[j * count + i] * wins[j * count + i];
      form[i * count + j] -= wins[j * count + i] * wins[i * count + j];
    }
  }
  std::vector<double> shares(count, 1.0 / count);
  const auto slope = [&](int64_t i) { return std::inner_product(shares.begin(), shares.end(), &form[i * count], 0.0); };
  const auto excess = [&](int64_t i) {
    double mean = 0;
    for (int64_t j = 0; j < count; ++j) mean += shares[j] * slope(j);
    return slope(i) - mean;
  };
  const Ints classes = identity_permutation(count);
  const auto is_settled = [&](int64_t i) { return std::abs(excess(i)) < 0.005 / count; };
  for (int round = 0; round < 100 && !std::ranges::all_of(classes, is_settled); ++round) {
    for (const int64_t i : classes) {
      const double change = -excess(i) / form[i * count + i];
      shares[i] += change;
      for (double& share : shares) share /= 1 + change;
    }
  }
  return shares;
}

// Each pair of classes has a margin, from the support vectors of those two, and one vote.
std::vector<Data> run_svm_classifier(const Call& call) {
  call.not_portable("the sign of a margin that is nearly zero");
  const Node& node = call.node();
  const Tensor labels = strings_or_ints(node, "classlabels_strings", "classlabels_ints");
  const int64_t count = labels.count();
  const auto sizes = node.attributes().get_or<Ints>("vectors_per_class", {});
  if (sizes.empty() || call.attribute<std::string>("post_transform") != "NONE") {
    throw Unsupported("it is implemented only with support vectors, and with no transform");
  }
  const std::vector<double> weights = numbers_attribute(node, "coefficients");
  const std::vector<double> rho = numbers_attribute(node, "rho");
  const std::vector<double> slopes = numbers_attribute(node, "prob_a");
  const std::vector<double> shifts = numbers_attribute(node, "prob_b");
  Ints starts{0};
  for (const int64_t size : sizes) starts.push_back(starts.back() + std::clamp<int64_t>(size, 0, std::ssize(weights)));
  const int64_t vectors = starts.back();
  const int64_t pairs = count * (count - 1) / 2;
  require(count > 1 && std::ssize(sizes) == count && std::ssize(weights) == (count - 1) * vectors &&
              std::ssize(rho) == pairs && shifts.size() == slopes.size() &&
              (slopes.empty() || slopes.size() == rho.size()),
          "its attributes do not fit {} classes", count);
  const Array<double> likeness = likenesses(call, vectors);
  const int64_t samples = likeness.shape[0];
  Array<double> votes = blank<double>(call, ElementType::F32, {samples, count});
  Array<double> scores{{samples, slopes.empty() && count > 2 ? pairs : count}, {}};
  std::vector<double> wins(count * count);
  for (int64_t row = 0; row < samples; ++row) {
    const auto share = [&](int64_t own, int64_t against) {
      const double* first = likeness.values.data() + row * vectors;
      return std::inner_product(first + starts[own], first + starts[own + 1],
                                weights.data() + against * vectors + starts[own], 0.0);
    };
    for (int64_t i = 0, pair = 0; i < count; ++i) {
      for (int64_t j = i + 1; j < count; ++j, ++pair) {
        const double margin = share(i, j - 1) + share(j, i) + rho[pair];
        ++votes.values[row * count + (margin > 0 ? i : j)];
        if (slopes.empty()) {
          if (count == 2) scores.values.push_back(-margin);
          scores.values.push_back(margin);
        } else {
          wins[i * count + j] = std::clamp(sigmoid(-margin * slopes[pair] - shifts[pair]), 1e-7, 1 - 1e-7);
          wins[j * count + i] = 1 - wins[i * count + j];
        }
      }
    }
    if (!slopes.empty()) scores.values.append_range(coupled(wins, count));
  }
  return {best_labels(call, labels, votes), store(call, ElementType::F32, scores)};
}

}  // namespace

void add_linear_model_ops(Definitions& all) {
  add_ml_op(all, "LinearClassifier", run_linear_classifier);
  add_ml_op(all, "LinearRegressor", run_linear_regressor);
  add_ml_op(all, "SVMClassifier", run_svm_classifier);
  add_ml_op(all, "SVMRegressor", run_svm_regressor);
}

}  // namespace regraft::ops
