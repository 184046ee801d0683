// Ops that prepare features: they pick, scale, fill in and encode them.

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "regraft/core/deferred.h"
#include "regraft/core/ops/math/inference.h"
#include "regraft/core/ops/math/rows.h"
#include "regraft/core/ops/math/spans.h"
#include "regraft/core/ops/ml/ml.h"
#include "regraft/core/ops/structure/mover.h"

namespace regraft::ops {
namespace {

std::vector<Data> run_array_feature_extractor(const Call& call) {
  Tensor x = call.tensor(0);
  require(x.rank() > 0 && call.tensor(1).count() > 0, "it needs an axis, and an index into it");
  if (x.rank() == 1) x = x.reshaped({1, x.count()});
  const Ints indices = call.tensor(1).to_ints();
  for (const int64_t index : indices) require(index >= 0 && index < x.shape().back(), "there is no feature {}", index);
  return {slices_at(call, x, x.rank() - 1, indices)};
}

std::vector<Data> run_binarizer(const Call& call) {
  Array<double> x = load<double>(call, call.tensor(0));
  if (has_nan(std::span(x.values))) call.not_portable("whether NaN is over a threshold");
  const double threshold = call.attribute<float>("threshold");
  for (double& value : x.values) value = value > threshold;
  return {store(call, call.tensor(0).type(), x)};
}

// One number for all features, or one for each.
template <class T>
Array<T> per_feature(const Call& call, std::vector<T> numbers) {
  if (call.tensor(0).rank() > 2 && numbers.size() > 1) call.not_portable("which axis holds the features");
  const int64_t count = std::ssize(numbers);
  return {count == 1 ? Ints() : Ints{count}, std::move(numbers)};
}

std::vector<Data> run_scaler(const Call& call) {
  Array<double> x = load<double>(call, call.tensor(0));
  combine_with(x, per_feature(call, call.attribute<Floats>("offset")), std::minus());
  combine_with(x, per_feature(call, call.attribute<Floats>("scale")), std::multiplies());
  return {store(call, ElementType::F32, x)};
}

std::vector<Data> run_normalizer(const Call& call) {
  const auto& norm = call.attribute<std::string>("norm");
  require(norm == "MAX" || norm == "L1" || norm == "L2", "'{}' is not a norm", norm);
  Rows<double> rows(load_samples(call), {1});
  for (int64_t k = 0; k < rows.count(); ++k) {
    const std::span<double> row = rows[k];
    if (!(sum_of(row, [](double value) { return std::abs(value); }) < 1e15)) call.not_portable("huge norms and NaN");
    if (norm == "MAX" && std::ranges::min(row) < 0) call.not_portable("whether a maximum is that of magnitudes");
    const double size = norm == "MAX"  ? largest_of(row)
                        : norm == "L1" ? sum_of(row, [](double value) { return std::abs(value); })
                                       : std::sqrt(sum_of(row, [](double value) { return value * value; }));
    for (double& value : row) value /= size == 0 ? 1 : size;
  }
  return {store(call, ElementType::F32, std::move(rows).restored()).reshaped(call.tensor(0).shape())};
}

template <class T, class Given>
Tensor impute(const Call& call, std::string_view fillers, std::string_view replaced) {
  const Given missing = call.attribute<Given>(replaced);
  Array<T> x = load<T>(call, call.tensor(0));
  combine_with(x, per_feature(call, call.attribute<std::vector<Given>>(fillers)), [=](T value, T filler) {
    return value == missing || (std::isnan(value) && std::isnan(missing)) ? filler : value;
  });
  return store(call, call.tensor(0).type(), x);
}

std::vector<Data> run_imputer(const Call& call) {
  return {is_float(call.tensor(0).type())
              ? impute<double, float>(call, "imputed_value_floats", "replaced_value_float")
              : impute<int64_t, int64_t>(call, "imputed_value_int64s", "replaced_value_int64")};
}

std::vector<Data> run_feature_vectorizer(const Call& call) {
  const auto& widths = call.attribute<Ints>("inputdimensions");
  require(widths.size() == call.inputs().size(), "it needs one width for each operand");
  std::vector<Tensor> parts;
  for (size_t k = 0; k < widths.size(); ++k) {
    const Array<float> x = load<float>(call, call.tensor(k));
    const int64_t samples = x.shape.size() > 1 ? x.shape[0] : 1;
    Array<float> part = blank<float>(call, ElementType::F32, {samples, widths[k]});
    for (int64_t row = 0; row < samples && !part.values.empty(); ++row) {
      const int64_t given = std::ssize(x.values) / samples;
      std::copy_n(x.values.data() + row * given, std::min(given, widths[k]), &part.values[row * widths[k]]);
    }
    parts.push_back(store(call, ElementType::F32, part));
  }
  return {concatenated(parts, 1)};
}

// Elements are equal if they are spelt alike. So NaN equals NaN.
Strings spellings_of(const Tensor& tensor) {
  if (tensor.type() == ElementType::String) return tensor.strings();
  Strings all;
  if (is_float(tensor.type())) {
    for (const double value : tensor.to_doubles()) all.push_back(std::isnan(value) ? "nan" : str("{}", value + 0.0));
  } else {
    for (const int64_t value : tensor.to_ints()) all.push_back(std::to_string(value));
  }
  return all;
}

// Where each element is among the keys. One that is absent comes after them all.
Ints positions_among(const Call& call, const Tensor& x, const Tensor& keys) {
  require(x.type() == keys.type(), "its input is {} and its keys are {}", name_of(x.type()), name_of(keys.type()));
  call.budget().spend(x.count() + keys.count());
  std::unordered_map<std::string, int64_t> index;
  int64_t next = 0;
  for (const std::string& key : spellings_of(keys)) {
    if (!index.emplace(key, next++).second) call.not_portable("a key that is given twice");
    if (key == "nan" && is_float(keys.type())) call.not_portable("whether NaN is a key");
  }
  Ints positions;
  for (const std::string& key : spellings_of(x)) {
    const auto found = index.find(key);
    positions.push_back(found == index.end() ? keys.count() : found->second);
  }
  return positions;
}

std::vector<Data> look_up(const Call& call, const Tensor& keys, const Tensor& values, const Tensor& fallback) {
  require(keys.count() == values.count() && fallback.count() == 1, "it needs one value for each key, and one default");
  const Tensor table = concatenated({{values.reshaped({values.count()}), fallback.reshaped({1})}}, 0);
  return {slices_at(call, table, 0, positions_among(call, call.tensor(0), keys)).reshaped(call.tensor(0).shape())};
}

Tensor listed_under(const Node& node, const std::string& prefix) {
  if (const auto* tensor = node.attributes().find<Tensor>(prefix + "_tensor")) return *tensor;
  if (const auto* floats = node.attributes().find<Floats>(prefix + "_floats")) {
    return Tensor::of({std::ssize(*floats)}, *floats);
  }
  return strings_or_ints(node, prefix + "_strings", prefix + "_int64s");
}

Tensor default_label(const Call& call, ElementType type) {
  if (const auto* tensor = call.node().attributes().find<Tensor>("default_tensor")) return *tensor;
  if (type == ElementType::String) return Tensor::from_strings({}, {call.attribute<std::string>("default_string")});
  if (is_float(type)) return Tensor::from_doubles(type, {}, {{call.attribute<float>("default_float")}});
  return Tensor::from_ints(type, {}, {{call.attribute<int64_t>("default_int64")}});
}

std::vector<Data> run_label_encoder(const Call& call) {
  const Tensor values = listed_under(call.node(), "values");
  return look_up(call, listed_under(call.node(), "keys"), values, default_label(call, values.type()));
}

std::vector<Data> run_category_mapper(const Call& call) {
  const auto& names = call.attribute<Strings>("cats_strings");
  Tensor keys = Tensor::from_strings({std::ssize(names)}, names);
  Tensor values = Tensor::list(call.attribute<Ints>("cats_int64s"));
  if (call.tensor(0).type() != ElementType::String) std::swap(keys, values);
  return look_up(call, keys, values, default_label(call, values.type()));
}

std::vector<Data> run_one_hot_encoder(const Call& call) {
  const Tensor categories = listed_under(call.node(), "cats");
  Tensor x = call.tensor(0);
  if (x.type() != ElementType::String) x = store(call, ElementType::I64, load<int64_t>(call, x));
  Ints shape = x.shape();
  shape.push_back(categories.count());
  TensorBuffer y = call.allocate(ElementType::F32, shape);
  int64_t row = 0;
  for (const int64_t position : positions_among(call, x, categories)) {
    require(position < shape.back() || flag(call.node(), "zeros"), "element {} is of no known category", row);
    if (position < shape.back()) y.as<float>()[row * shape.back() + position] = 1;
    ++row;
  }
  return {std::move(y).finish()};
}

}  // namespace

void add_feature_ops(Definitions& all) {
  add_ml_op(all, "ArrayFeatureExtractor", run_array_feature_extractor);
  add_ml_op(all, "Binarizer", run_binarizer);
  add_ml_op(all, "CategoryMapper", run_category_mapper);
  add_ml_op(all, "FeatureVectorizer", run_feature_vectorizer);
  add_ml_op(all, "Imputer", run_imputer);
  add_ml_op(all, "LabelEncoder", run_label_encoder, {2});
  add_ml_op(all, "Normalizer", run_normalizer);
  add_ml_op(all, "OneHotEncoder", run_one_hot_encoder);
  add_ml_op(all, "Scaler", run_scaler);
}

}  // namespace regraft::ops
