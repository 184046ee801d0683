// StringNormalizer and TfIdfVectorizer.

#include <algorithm>
#include <map>

#include "regraft/core/ops/math/inference.h"
#include "regraft/core/ops/ml/ml.h"

namespace regraft::ops {
namespace {

std::string in_case(std::string text, bool upper) {
  for (char& letter : text) {
    if (static_cast<unsigned char>(letter) > 127)
      throw Unsupported("the case of letters beyond ASCII depends on a locale");
    const char first = upper ? 'a' : 'A';
    if (letter >= first && letter < first + 26) letter = static_cast<char>(letter ^ ('a' ^ 'A'));
  }
  return text;
}

std::vector<Data> run_string_normalizer(const Call& call) {
  const Tensor& x = call.tensor(0);
  require(x.rank() == 1 || (x.rank() == 2 && x.shape()[0] == 1), "its input must be one row");
  const auto& action = call.attribute<std::string>("case_change_action");
  require(action == "NONE" || action == "LOWER" || action == "UPPER", "'{}' is not a change of case", action);
  if (call.node().attributes().has("locale")) call.not_portable("the case of letters in a locale");
  auto stopwords = call.node().attributes().get_or<Strings>("stopwords", {});
  const bool is_exact = stopwords.empty() || flag(call.node(), "is_case_sensitive");
  const auto compared = [&](const std::string& word) { return is_exact ? word : in_case(word, false); };
  for (std::string& word : stopwords) word = compared(word);
  spend(call, {x.count(), std::ssize(stopwords) + 1});
  Strings kept;
  for (const std::string& word : x.strings()) {
    if (word.empty() || word.contains(' ')) call.not_portable("whether a string is split into words");
    if (std::ranges::contains(stopwords, compared(word))) continue;
    kept.push_back(action == "NONE" ? word : in_case(word, action == "UPPER"));
  }
  if (kept.empty()) kept.emplace_back();
  Ints shape = x.shape();
  shape.back() = std::ssize(kept);
  return {Tensor::from_strings(shape, std::move(kept))};
}

// Counts the n-grams of a pool in rows of tokens, which are strings or integers.
template <class Token>
class Grams {
 public:
  Grams(const Node& node, const std::vector<Token>& pool)
      : shortest_(node.attribute<int64_t>("min_gram_length")),
        longest_(node.attribute<int64_t>("max_gram_length")),
        skips_(node.attribute<int64_t>("max_skip_count")) {
    Ints bounds = node.attribute<Ints>("ngram_counts");
    require(shortest_ > 0 && shortest_ <= longest_ && longest_ <= std::ssize(bounds) && skips_ >= 0,
            "the lengths of its n-grams are out of range");
    bounds.push_back(std::ssize(pool));
    require(bounds[0] >= 0 && std::ranges::is_sorted(bounds), "'ngram_counts' does not fit the pool");
    const auto& columns = node.attribute<Ints>("ngram_indexes");
    size_t next = 0;
    for (int64_t length = 1; length < std::ssize(bounds); ++length) {
      for (int64_t at = bounds[length - 1]; at + length <= bounds[length]; at += length, ++next) {
        require(next < columns.size(), "it needs an index for each n-gram");
        columns_[{pool.begin() + at, pool.begin() + at + length}] = columns[next];
      }
    }
  }

  void count(const Call& call, std::span<const Token> row, float* counts) const {
    const int64_t size = std::ssize(row);
    std::vector<Token> gram;
    for (int64_t step = 1; step - 1 <= std::min(skips_, size); ++step) {
      spend(call, {size, longest_, longest_});
      for (int64_t first = 0; first < size; ++first, gram.clear()) {
        for (int64_t at = first; at < size && std::ssize(gram) < longest_; at += step) {
          gram.push_back(row[at]);
          if (std::ssize(gram) < shortest_ || (gram.size() == 1 && step > 1)) continue;
          if (const auto found = columns_.find(gram); found != columns_.end()) ++counts[found->second];
        }
      }
    }
  }

 private:
  int64_t shortest_;
  int64_t longest_;
  int64_t skips_;
  std::map<std::vector<Token>, int64_t> columns_;
};

template <class Token>
void count_grams(const Call& call, const std::vector<Token>& tokens, std::string_view pool, Array<float>& counts) {
  const Grams<Token> grams(call.node(), call.attribute<std::vector<Token>>(pool));
  const int64_t length = call.tensor(0).shape().back();
  for (int64_t row = 0; row * length < std::ssize(tokens); ++row) {
    grams.count(call, std::span(tokens).subspan(row * length, length), &counts.values[row * counts.shape.back()]);
  }
}

std::vector<Data> run_tf_idf_vectorizer(const Call& call) {
  const Tensor& x = call.tensor(0);
  require(x.rank() == 1 || x.rank() == 2, "its input must have rank 1 or 2");
  const auto& columns = call.attribute<Ints>("ngram_indexes");
  require(!columns.empty() && kSizeRange.contains({std::ranges::min(columns), std::ranges::max(columns)}),
          "'ngram_indexes' is out of range");
  const auto& mode = call.attribute<std::string>("mode");
  require(mode == "TF" || mode == "IDF" || mode == "TFIDF", "'{}' is not a mode", mode);
  Ints shape = x.shape();
  shape.back() = std::ranges::max(columns) + 1;
  Array<float> y = blank<float>(call, ElementType::F32, shape);
  x.type() == ElementType::String ? count_grams(call, x.strings(), "pool_strings", y)
                                  : count_grams(call, x.to_ints(), "pool_int64s", y);
  const auto weights = mode == "TF" ? Floats() : call.node().attributes().get_or<Floats>("weights", {});
  require(weights.empty() || std::ssize(weights) >= shape.back(), "it needs a weight for each n-gram");
  if (!weights.empty() && !is_identity(columns)) call.not_portable("whether weights follow the pool or the result");
  for (size_t k = 0; k < y.values.size(); ++k) {
    y.values[k] =
        (mode == "IDF" ? std::min(y.values[k], 1.0F) : y.values[k]) * (weights.empty() ? 1 : weights[k % shape.back()]);
  }
  return {store(call, ElementType::F32, y)};
}

}  // namespace

void add_text_ops(Definitions& all) {
  all.push_back({.op = "StringNormalizer", .kernel = run_string_normalizer});
  all.push_back({.op = "TfIdfVectorizer", .kernel = run_tf_idf_vectorizer});
}

}  // namespace regraft::ops
