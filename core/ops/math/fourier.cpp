// DFT, STFT and MelWeightMatrix.

#include <algorithm>
#include <cmath>
#include <complex>
#include <numbers>

#include "regraft/core/ops/math/families.h"
#include "regraft/core/ops/math/inference.h"
#include "regraft/core/ops/math/rows.h"

namespace regraft::ops {
namespace {

using Complex = std::complex<double>;
using Signal = std::vector<Complex>;

int64_t least_factor(int64_t length) {
  for (int64_t factor = 2; factor * factor <= length; ++factor) {
    if (length % factor == 0) return factor;
  }
  return length;
}

// Cooley and Tukey's transform, for any length. A prime factor is done by the definition.
class Transform {
 public:
  Transform(const Call& call, int64_t length, bool inverse)
      : call_(call), scale_(inverse ? 1 / static_cast<double>(length) : 1) {
    require(length > 0, "the length must be positive");
    call.budget().allow_bytes(byte_size_of(ElementType::C64, {{length}}));
    call.budget().spend(length);
    const double turn = (inverse ? 2 : -2) * std::numbers::pi / static_cast<double>(length);
    for (int64_t k = 0; k < length; ++k) roots_.push_back(std::polar(1.0, turn * static_cast<double>(k)));
    for (int64_t rest = length; rest > 1; rest /= factors_.back()) factors_.push_back(least_factor(rest));
  }

  // Fills `into` with the first bins, of `parts` numbers each. The signal is cut, or padded with zeros.
  void operator()(Signal signal, std::span<double> into, size_t parts) const {
    const int64_t length = std::ssize(roots_);
    signal.resize(length);
    Signal next(length);
    // After each round, entry bin * count + k is that bin of the transform of the elements k, k + count, and so on.
    int64_t bins = 1;
    for (const int64_t factor : factors_) {
      spend(call_, {length, factor});
      const int64_t count = length / bins / factor;
      for (int64_t bin = 0; bin < bins * factor; ++bin) {
        const Complex* from = &signal[bin % bins * count * factor];
        Complex* to = &next[bin * count];
        std::copy_n(from, count, to);
        for (int64_t part = 1, angle = 0; part < factor; ++part) {
          angle += bin * count - (angle + bin * count >= length ? length : 0);
          for (int64_t k = 0; k < count; ++k) to[k] += from[part * count + k] * roots_[angle];
        }
      }
      signal.swap(next);
      bins *= factor;
    }
    for (size_t bin = 0; bin < into.size() / parts; ++bin) {
      into[bin * parts] = signal[bin].real() * scale_;
      if (parts == 2) into[bin * parts + 1] = signal[bin].imag() * scale_;
    }
  }

 private:
  const Call& call_;
  double scale_;
  Signal roots_;
  Ints factors_;
};

// 1 for real numbers, 2 for complex ones.
int64_t parts_of(const Tensor& x) {
  require(x.rank() >= 2 && (x.shape().back() == 1 || x.shape().back() == 2), "the last axis must have size 1 or 2");
  return x.shape().back();
}

Signal to_signal(std::span<const double> numbers, int64_t parts) {
  Signal signal;
  for (size_t k = 0; k < numbers.size(); k += parts) signal.emplace_back(numbers[k], parts == 2 ? numbers[k + 1] : 0);
  return signal;
}

// The spectrum of a real signal, from its first half.
Signal mirrored(Signal half, int64_t length) {
  half.resize(length);
  for (int64_t k = length / 2 + 1; k < length; ++k) half[k] = std::conj(half[length - k]);
  return half;
}

std::vector<Data> run_dft(const Call& call) {
  const Tensor& x = call.tensor(0);
  const int64_t parts = parts_of(x);
  const int64_t given_axis = call.has(2) ? integer_operand(call, 2) : -2;
  const Ints axes = normalize_axes({{given_axis, -1}}, x.rank());
  if (x.count() == 0) throw Unsupported("runtimes disagree on the transform of nothing");
  const bool inverse = flag(call.node(), "inverse");
  const bool onesided = flag(call.node(), "onesided");
  const bool to_real = inverse && onesided;
  if (onesided && parts != (inverse ? 2 : 1)) call.not_portable("a one-sided transform with no real side");
  const int64_t size = x.shape()[axes[0]];
  const int64_t length = call.has(1) ? integer_operand(call, 1) : to_real ? 2 * (size - 1) : size;
  if (to_real && length / 2 + 1 != size) call.not_portable("cutting or padding half a spectrum");
  Ints shape = x.shape();
  shape[axes[0]] = onesided && !inverse ? length / 2 + 1 : length;
  shape.back() = to_real ? 1 : 2;
  Rows<double> result(blank<double>(call, x.type(), shape), axes);
  Rows<double> rows(load_moderate(call, x), axes);
  const Transform transform(call, length, inverse);
  for (int64_t k = 0; k < rows.count(); ++k) {
    const Signal signal = to_signal(rows[k], parts);
    transform(to_real ? mirrored(signal, length) : signal, result[k], shape.back());
  }
  return {store(call, x.type(), std::move(result).restored())};
}

std::vector<Data> run_stft(const Call& call) {
  const Tensor& x = call.tensor(0);
  const int64_t parts = parts_of(x);
  require(x.rank() == 3, "the signal must have rank 3");
  const bool onesided = flag(call.node(), "onesided");
  if (parts == 2 || (!call.has(2) && !call.has(3))) call.not_portable("complex signals, and frames of no given length");
  const int64_t step = integer_operand(call, 1);
  const int64_t length = call.has(3) ? integer_operand(call, 3) : call.has(2) ? call.tensor(2).count() : x.shape()[1];
  require(step > 0 && length > 0 && length <= x.shape()[1], "the frames do not fit the signal");
  const std::vector<double> window = call.has(2) ? load_moderate(call, call.tensor(2)).values : std::vector<double>();
  require(!call.has(2) || std::ssize(window) == length, "the window must be as long as a frame");
  const int64_t frames = (x.shape()[1] - length) / step + 1;
  const Ints shape{x.shape()[0], frames, onesided ? length / 2 + 1 : length, 2};
  Rows<double> result(blank<double>(call, x.type(), shape), {2, 3});
  Rows<double> signals(load_moderate(call, x), {1, 2});
  const Transform transform(call, length, false);
  for (int64_t k = 0; k < result.count(); ++k) {
    Signal frame = to_signal(signals[k / frames].subspan(k % frames * step * parts, length * parts), parts);
    for (size_t j = 0; j < window.size(); ++j) frame[j] *= window[j];
    transform(std::move(frame), result[k], 2);
  }
  return {store(call, x.type(), std::move(result).restored())};
}

// One triangle for each band, over the bins of a spectrum.
std::vector<Data> run_mel_weight_matrix(const Call& call) {
  const ElementType type = type_attribute(call.node(), "output_datatype");
  const int64_t bands = integer_operand(call, 0);
  const int64_t length = integer_operand(call, 1);
  require(length >= 0, "the length is negative");
  Array<double> y = blank<double>(call, type, {length / 2 + 1, bands});
  const auto mel = [&](size_t index) { return std::log1p(scalar_operand(call, index) / 700); };
  Ints edges;
  for (int64_t k = 0; k < bands + 2; ++k) {
    const double hertz = 700 * std::expm1(std::lerp(mel(3), mel(4), static_cast<double>(k) / (bands + 2)));
    const double bin = (length + 1.0) * hertz / scalar_operand(call, 2);
    require(bin >= 0 && bin < y.shape[0], "{} Hz lies outside the spectrum", hertz);
    if (std::floor(bin * (1 - 1e-5)) != std::floor(bin * (1 + 1e-5))) call.not_portable("an edge between two bins");
    edges.push_back(static_cast<int64_t>(bin));
  }
  for (int64_t band = 0; band < bands; ++band) {
    const int64_t low = edges[band];
    const int64_t peak = edges[band + 1];
    const int64_t high = edges[band + 2];
    for (int64_t bin = low; bin < peak; ++bin)
      y.values[bin * bands + band] = static_cast<double>(bin - low) / (peak - low);
    for (int64_t bin = peak; bin < high; ++bin)
      y.values[bin * bands + band] = static_cast<double>(high - bin) / (high - peak);
    y.values[peak * bands + band] = 1;
  }
  return {store(call, type, y)};
}

}  // namespace

void add_fourier_ops(Definitions& all) {
  all.push_back({.op = "DFT", .kernel = run_dft});
  all.push_back({.op = "STFT", .kernel = run_stft});
  all.push_back({.op = "MelWeightMatrix", .kernel = run_mel_weight_matrix});
}

}  // namespace regraft::ops
