// DFT and STFT.

#include <algorithm>
#include <complex>
#include <numbers>

#include "regraft/core/ops/math/families.h"
#include "regraft/core/ops/math/inference.h"
#include "regraft/core/ops/math/rows.h"

namespace regraft::ops {
namespace {

using Complex = std::complex<double>;
using Signal = std::vector<Complex>;

// The transform by its definition: constants are short, and the budget stops a long one.
class Transform {
 public:
  Transform(const Call& call, int64_t length, bool inverse) : scale_(inverse ? 1 / static_cast<double>(length) : 1) {
    require(length > 0, "the length must be positive");
    call.budget().allow_bytes(byte_size_of(ElementType::C64, {{length}}));
    const double turn = (inverse ? 2 : -2) * std::numbers::pi / static_cast<double>(length);
    for (int64_t k = 0; k < length; ++k) roots_.push_back(std::polar(1.0, turn * static_cast<double>(k)));
  }

  // Fills `into` with the first bins, of `parts` numbers each. The signal is cut, or padded with zeros.
  void operator()(const Signal& signal, std::span<double> into, size_t parts) const {
    for (size_t bin = 0; bin < into.size() / parts; ++bin) {
      Complex total;
      for (size_t k = 0; k < std::min(signal.size(), roots_.size()); ++k)
        total += signal[k] * roots_[k * bin % roots_.size()];
      into[bin * parts] = total.real() * scale_;
      if (parts == 2) into[bin * parts + 1] = total.imag() * scale_;
    }
  }

 private:
  double scale_;
  Signal roots_;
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
  spend(call, {element_count(shape), length});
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
  spend(call, {element_count(shape) + 1, length});
  Rows<double> result(blank<double>(call, x.type(), shape), {2, 3});
  Rows<double> signals(load_moderate(call, x), {1, 2});
  const Transform transform(call, length, false);
  for (int64_t k = 0; k < result.count(); ++k) {
    Signal frame = to_signal(signals[k / frames].subspan(k % frames * step * parts, length * parts), parts);
    for (size_t j = 0; j < window.size(); ++j) frame[j] *= window[j];
    transform(frame, result[k], 2);
  }
  return {store(call, x.type(), std::move(result).restored())};
}

}  // namespace

void add_fourier_ops(Definitions& all) {
  all.push_back({.op = "DFT", .kernel = run_dft});
  all.push_back({.op = "STFT", .kernel = run_stft});
}

}  // namespace regraft::ops
