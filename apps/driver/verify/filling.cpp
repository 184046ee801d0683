#include "regraft/apps/driver/verify/filling.h"

#include <algorithm>
#include <cmath>

#include "regraft/core/evaluate.h"
#include "regraft/core/hash.h"

namespace regraft::probing {
namespace {

using Pattern = Filling::Pattern;

void draw_numbers(const Filling& filling, int64_t row, std::span<double> numbers, Dice& dice) {
  const double high = std::max(filling.low, filling.high);
  const auto whole = [&] { return filling.low + std::floor(dice.fraction() * (high - filling.low + 1)); };
  const int64_t count = std::ssize(numbers);
  int64_t kept = row;
  for (int64_t k = 0; k < count; ++k) {
    double& number = numbers[k];
    switch (filling.pattern) {
      case Pattern::Whole: number = whole(); break;
      case Pattern::Lengths: number = k == 0 ? high : whole(); break;
      case Pattern::Among: number = filling.values[dice.below(std::ssize(filling.values))]; break;
      case Pattern::Listed: number = filling.values[k % std::ssize(filling.values)]; break;
      case Pattern::Positions: number = std::min(static_cast<double>(k % row), high); break;
      case Pattern::Offsets:
        number = count == 1 ? 0 : std::floor(high * static_cast<double>(k) / static_cast<double>(count - 1));
        break;
      case Pattern::Mask:
        if (k % row == 0 && k > 0) kept = 1 + dice.below(std::max<int64_t>(row - 1, 1));
        number = k % row < kept ? 1 : 0;
        break;
      default: number = filling.low + dice.fraction() * (high - filling.low);
    }
  }
}

// Where a type cannot hold a number, the nearest that it can.
void fit_numbers(ElementType type, std::span<double> numbers) {
  constexpr double kLargest = 0x1p62;
  const Interval range = range_of(type);
  const double low = std::max(static_cast<double>(range.min), -kLargest);
  const double high = std::min(static_cast<double>(range.max), kLargest);
  for (double& number : numbers) number = std::isnan(number) ? 0 : std::clamp(std::round(number), low, high);
}

}  // namespace

Filling Filling::up_to(Pattern pattern, double low, const Dim& cap) {
  return {.pattern = pattern, .low = low, .high = 0x1p31, .cap = cap, .is_exact = true};
}

std::string Filling::key() const {
  return str("{} {} {} [{}] {} {}", static_cast<int>(pattern), low, high, join(values), cap ? cap->to_string() : "",
             oddity.value_or(0));
}

Dice::Dice(uint64_t seed, uint64_t stream) : engine_(hash_combine(hash_combine(1, seed), stream)) {}

Tensor fill(const Filling& filling, ElementType type, const Ints& shape, const Strings& words, const Tensor* usual,
            Dice& dice) {
  if (usual && filling.pattern == Pattern::Default) return *usual;
  const bool is_whole = is_integer(type) || type == ElementType::Bool;
  if (!is_whole && !is_float(type) && type != ElementType::String)
    throw Unsupported(str("elements of type {} cannot be made up", is_known(type) ? name_of(type) : "unknown"));

  std::vector<double> numbers(element_count(shape));
  draw_numbers(filling, shape.empty() ? 1 : shape.back(), numbers, dice);
  if (usual && filling.pattern == Pattern::NearDefault && is_float(type)) {
    const std::vector<double> near = usual->to_doubles();
    for (size_t k = 0; k < numbers.size(); ++k)
      numbers[k] = near[k] == 0 ? std::abs(numbers[k]) / 4 : near[k] * (1 + numbers[k] / 4);
  }
  if (filling.oddity && !numbers.empty()) numbers[dice.below(std::ssize(numbers))] = *filling.oddity;
  if (is_whole) fit_numbers(type, numbers);
  if (type != ElementType::String) return Tensor::from_doubles(type, shape, numbers);

  const bool picks_words = filling.pattern == Pattern::Among || filling.pattern == Pattern::Listed;
  Strings strings;
  for (const double number : numbers) {
    const bool is_word = picks_words && number >= 0 && number < static_cast<double>(words.size());
    strings.push_back(is_word ? words[static_cast<size_t>(number)] : str("{}", number));
  }
  return Tensor::from_strings(shape, std::move(strings));
}

}  // namespace regraft::probing
