#pragma once

#include <algorithm>
#include <cmath>
#include <numbers>

// Activation functions, for their own ops and for the recurrent layers.
namespace regraft::ops {

// An activation's attributes.
struct Knobs {
  double alpha;
  double beta;
  double gamma;
};

using Curve = double (*)(double x, const Knobs& knobs);

template <double (*function)(double)>
double plain(double x, const Knobs& /*knobs*/) {
  return function(x);
}

inline double reciprocal(double x) { return 1 / x; }
inline double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
inline double softplus(double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }
inline double softsign(double x) { return x / (1 + std::abs(x)); }
inline double mish(double x) { return x * std::tanh(softplus(x)); }
inline double hard_swish(double x) { return x * std::clamp(x / 6 + 0.5, 0.0, 1.0); }
inline double gelu(double x) { return 0.5 * x * (1 + std::erf(x / std::numbers::sqrt2)); }

inline double gelu_by_tanh(double x) {
  return 0.5 * x * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
}

inline double leaky_relu(double x, const Knobs& knobs) { return x < 0 ? knobs.alpha * x : x; }
inline double thresholded_relu(double x, const Knobs& knobs) { return x > knobs.alpha ? x : 0; }
inline double elu(double x, const Knobs& knobs) { return x < 0 ? knobs.alpha * std::expm1(x) : x; }
inline double selu(double x, const Knobs& knobs) { return knobs.gamma * elu(x, knobs); }
inline double swish(double x, const Knobs& knobs) { return x * sigmoid(knobs.alpha * x); }
inline double hard_sigmoid(double x, const Knobs& knobs) { return std::clamp(knobs.alpha * x + knobs.beta, 0.0, 1.0); }

inline double celu(double x, const Knobs& knobs) {
  return std::max(x, 0.0) + std::min(knobs.alpha * std::expm1(x / knobs.alpha), 0.0);
}

}  // namespace regraft::ops
