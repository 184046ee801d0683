#include "regraft/apps/driver/agreement.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <random>

#include "regraft/core/evaluate.h"
#include "regraft/core/text/spell.h"

namespace regraft {
namespace {

using Fault = std::optional<std::string>;

// Draws with plain arithmetic, since the standard's distributions differ between libraries.
class Feeder {
 public:
  explicit Feeder(int round) : round_(round), random_(round) {}

  Data make(const Type& type) {
    if (type.kind == Type::Kind::Optional) return below(2) == 0 ? Data() : make(*type.item);
    if (type.kind == Type::Kind::Sequence) {
      Sequence sequence{type.item->element};
      for (int64_t left = draw_size(); left > 0; --left) sequence.items.push_back(make_tensor(*type.item));
      return sequence;
    }
    return make_tensor(type);
  }

 private:
  int64_t below(int64_t limit) { return static_cast<int64_t>(random_() % limit); }

  // The first rounds give every dimension one size, which suits graphs that need two unnamed ones to be equal.
  int64_t draw_size() {
    constexpr std::array kUniform{3, 2, 1, 4, 0};
    return round_ < std::ssize(kUniform) ? kUniform[round_] : round_ % 2 == 0 ? 1 + below(5) : below(4);
  }

  int64_t size_for(const Dim& dim) {
    if (dim.constant()) return *dim.constant();
    const int64_t size = std::clamp(draw_size(), dim.range().min, dim.range().max);
    return dim.symbol() ? sizes_.try_emplace(dim.symbol()->name, size).first->second : size;
  }

  Tensor make_tensor(const Type& type) {
    if (!type.is_tensor()) throw Unsupported(str("inputs of type {} cannot be made up", spell(type)));
    Ints shape;
    for (const Dim& dim : type.shape.value_or(Shape(1 + round_ % 3, Dim::unknown()))) shape.push_back(size_for(dim));
    std::vector<double> values(element_count(shape));
    for (double& value : values) {
      if (is_float(type.element)) {
        value = static_cast<double>(below(4001) - 2000) / 1000;
      } else {
        // Small, so that they serve as counts and indices.
        value = static_cast<double>(below(type.element == ElementType::Bool || round_ % 4 == 3 ? 2 : 5));
      }
    }
    if (type.element != ElementType::String) return Tensor::from_doubles(type.element, shape, values);
    Strings strings;
    for (const double value : values) strings.push_back(str("{}", value));
    return Tensor::from_strings(shape, strings);
  }

  int round_;
  std::mt19937_64 random_;
  std::map<Name, int64_t> sizes_;
};

Fault compare_floats(const Tensor& wanted, const Tensor& got) {
  const double tolerance = bit_width(wanted.type()) >= 32 ? 1e-4 : 2e-2;
  const std::vector<double> left = wanted.to_doubles();
  const std::vector<double> right = got.to_doubles();
  double total = 0;
  for (const double value : left) total += std::isfinite(value) ? std::abs(value) : 0;
  const double typical = total / static_cast<double>(left.size());
  for (size_t k = 0; k < left.size(); ++k) {
    if (left[k] == right[k] || (std::isnan(left[k]) && std::isnan(right[k]))) continue;
    if (std::isfinite(left[k]) && std::abs(left[k] - right[k]) <= tolerance * (std::abs(left[k]) + typical)) continue;
    return str("element {} is {:.6g}, not {:.6g}", k, right[k], left[k]);
  }
  return std::nullopt;
}

Fault compare(const Tensor& wanted, const Tensor& got, bool has_loops) {
  // After zero trips, a stack's other dimensions are unspecified.
  const bool are_empty_stacks = has_loops && wanted.count() == 0 && got.count() == 0 && wanted.rank() == got.rank();
  if (wanted.type() != got.type() || (wanted.shape() != got.shape() && !are_empty_stacks)) {
    return str("it is {}, not {}", spell(got, 0), spell(wanted, 0));
  }
  if (wanted.count() == 0) return std::nullopt;
  if (is_float(wanted.type())) return compare_floats(wanted, got);
  constexpr int64_t kShown = 16;
  return wanted == got ? Fault() : str("it is {}, not {}", spell(got, kShown), spell(wanted, kShown));
}

Fault compare(const Data& wanted, const Data& got, bool has_loops) {
  if (wanted.index() != got.index()) return "it is another kind of value";
  if (const auto* tensor = std::get_if<Tensor>(&wanted)) return compare(*tensor, std::get<Tensor>(got), has_loops);
  if (const auto* sequence = std::get_if<Sequence>(&wanted)) {
    const auto& items = std::get<Sequence>(got).items;
    if (items.size() != sequence->items.size())
      return str("it has {} items, not {}", items.size(), sequence->items.size());
    for (size_t k = 0; k < items.size(); ++k) {
      if (const Fault fault = compare(sequence->items[k], items[k], has_loops)) return str("in item {}, {}", k, *fault);
    }
  }
  return std::nullopt;
}

std::vector<Data> run(const Graph& graph, const std::vector<Data>& feed) {
  Budget budget{.bytes = size_t{1} << 30, .work = int64_t{1} << 30};
  return evaluate(graph, feed, budget);
}

std::string describe_feed(const Graph& graph, const std::vector<Data>& feed) {
  Strings parts;
  for (size_t k = 0; k < feed.size(); ++k) {
    const auto* tensor = std::get_if<Tensor>(&feed[k]);
    if (tensor) parts.push_back(str("{} = {}", graph.inputs()[k].value->name, spell(*tensor, 1)));
  }
  return parts.empty() ? "" : str(" (with {})", join(parts));
}

}  // namespace

Fault find_disagreement(const Graph& original, const Graph& rewritten) {
  constexpr int kRounds = 24;
  bool has_loops = false;
  for_each_node(original, [&](const Node& node) { has_loops |= node.is("Loop"); });
  Fault first_failure;
  bool has_run = false;
  for (int round = 0; round < (original.inputs().empty() ? 1 : kRounds); ++round) {
    std::vector<Data> feed;
    std::vector<Data> wanted;
    try {
      Feeder feeder(round);
      for (const GraphInput& input : original.inputs()) {
        feed.push_back(input.default_value && round % 3 == 0 ? *input.default_value
                                                             : feeder.make(input.value->declared));
      }
      wanted = run(original, feed);
    } catch (const Error& error) {
      if (!first_failure) first_failure = error.what();
      continue;
    }
    has_run = true;
    try {
      const std::vector<Data> got = run(rewritten, feed);
      for (size_t k = 0; k < wanted.size(); ++k) {
        if (const Fault fault = compare(wanted[k], got[k], has_loops)) {
          return str("output '{}' differs: {}{}", original.outputs()[k].name, *fault, describe_feed(original, feed));
        }
      }
    } catch (const Unsupported& error) {
      return str("the result cannot be evaluated: {}\nA plugin can define an op, and `evaluate: no` does without.",
                 error.what());
    } catch (const Error& error) {
      return str("the result fails where the original runs: {}{}", error.what(), describe_feed(original, feed));
    }
  }
  return has_run ? Fault() : str("the original cannot be evaluated: {}", *first_failure);
}

}  // namespace regraft
