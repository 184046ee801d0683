#include "regraft/io/openvino/ops/table.h"

// Fourier transforms. A complex tensor has a last axis of 2. The op's real tensors have one of 1, and the layers' none.
namespace regraft::openvino {
namespace {

Results write_dft(Builder& b) {
  Value* x = b.in(0);
  const int64_t axis = normalize_axis(b.optional(2) ? fixed_int(b.in(2)) : -2, rank_of(x));
  const bool is_inverse = b.flag("inverse");
  const bool is_real = fixed_dim(x, -1) == 1;
  const auto operands = [&](Value* signal) { return Values{signal, b.list({axis}), b.as_list(b.optional(1))}; };
  if (!b.flag("onesided")) {
    if (is_real) x = b.op("Pad", {x, b.list({0, 1}), nullptr, b.list({-1})});
    return b.layer(is_inverse ? "IDFT" : "DFT", 7, operands(x));
  }
  require(is_real != is_inverse, "it is one-sided, and neither from nor to real numbers");
  if (is_real) return b.layer("RDFT", 9, operands(b.squeeze(x, {-1})));
  const Type real = Type::tensor(x->element_type(), Shape(rank_of(x) - 1, Dim::unknown()));
  return b.unsqueeze(b.layers("IRDFT", 9, operands(x), {}, {real})[0], {-1});
}

// One axis at a time. The last that is listed is the one-sided one.
Results read_dft(Builder& b) {
  const std::string& type = b.node().op().text();
  const bool is_inverse = type.contains("::I");
  const bool is_real = type.ends_with("RDFT");
  Value* x = is_real && !is_inverse ? b.unsqueeze(b.in(0), {-1}) : b.in(0);
  const Ints axes = normalize_axes(fixed_ints(b.in(1)), rank_of(x) - 1);
  const Ints lengths = b.optional(2) ? fixed_ints(b.in(2)) : Ints(axes.size(), -1);
  require(lengths.size() == axes.size(), "its sizes do not fit its axes");
  b.prefer_layer(is_real || axes.size() > 1);
  for (size_t step = 0; step < axes.size(); ++step) {
    const size_t k = is_inverse ? step : axes.size() - 1 - step;
    x = b.op("DFT", {x, lengths[k] == -1 ? nullptr : b.scalar(lengths[k]), b.scalar(axes[k])},
             {{"inverse", int64_t{is_inverse}}, {"onesided", int64_t{is_real && k + 1 == axes.size()}}});
  }
  return is_real && is_inverse ? b.squeeze(x, {-1}) : x;
}

Results write_stft(Builder& b) {
  Value* x = b.in(0);
  require(b.flag("onesided") && (rank_of(x) == 2 || dim_of(x, -1) == 1), "it is two-sided, or of complex numbers");
  Value* length = b.optional(3) ? b.as_list(b.in(3)) : b.size(b.in(2), 0);
  Value* window = b.optional(2) ? b.in(2) : b.op("Expand", {b.like(x, 1), length});
  return b.layer("STFT", 15,
                 {rank_of(x) == 2 ? x : b.squeeze(x, {2}), window, b.as_scalar(length), b.as_scalar(b.wide(b.in(1)))},
                 {{"transpose_frames", truth(false)}});
}

// A short window lies in the middle of the frame.
Results read_stft(Builder& b) {
  b.prefer_layer();
  const bool has_batch = rank_of(b.in(0)) == 2;
  Value* window = b.in(1);
  const int64_t length = fixed_int(b.in(2));
  const int64_t spare = length - fixed_dim(window, 0);
  if (spare > 0) window = b.op("Pad", {window, b.list({spare / 2, spare - spare / 2})});
  Value* signal = b.unsqueeze(b.in(0), has_batch ? Ints{2} : Ints{0, 2});
  Value* y = b.op("STFT", {signal, b.as_scalar(b.wide(b.in(3))), window, b.scalar(length)});
  if (b.flag("transpose_frames")) y = b.transpose(y, {0, 2, 1, 3});
  return has_batch ? y : b.squeeze(y, {0});
}

}  // namespace

void add_signals(Table& table) {
  table.push_back(written("DFT", "DFT, IDFT, RDFT, IRDFT", write_dft));
  for (const char* layer : {"DFT", "IDFT", "RDFT", "IRDFT"}) {
    table.push_back(read(layer, "DFT", read_dft, "sizes that are not constant"));
  }
  table.push_back({"STFT", "STFT", 15, {}, write_stft, read_stft, "two-sided; complex signals"});
}

}  // namespace regraft::openvino
