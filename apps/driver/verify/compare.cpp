#include "regraft/apps/driver/verify/compare.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "regraft/core/text/spell.h"

namespace regraft::probing {
namespace {

using Numbers = std::vector<double>;

bool is_whole_type(ElementType type) { return is_integer(type) || type == ElementType::Bool; }
bool is_complex(ElementType type) { return type == ElementType::C64 || type == ElementType::C128; }
bool is_number_type(ElementType type) { return is_float(type) || is_whole_type(type) || is_complex(type); }

Numbers numbers_in(const Tensor& tensor) {
  if (!is_complex(tensor.type())) return tensor.to_doubles();
  const Bytes bytes = tensor.bytes();
  const ElementType part = tensor.type() == ElementType::C64 ? ElementType::F32 : ElementType::F64;
  return Tensor::from_bytes(part, {2 * tensor.count()}, {bytes.data(), bytes.size()}).to_doubles();
}

double mean_of(const Numbers& numbers) {
  return numbers.empty() ? 0 : std::reduce(numbers.begin(), numbers.end()) / static_cast<double>(numbers.size());
}

Numbers sizes_of(const Numbers& numbers) {
  constexpr double kHuge = 1e30;
  Numbers sizes;
  for (const double number : numbers) {
    if (number != 0 && std::abs(number) < kHuge) sizes.push_back(std::abs(number));
  }
  return sizes;
}

// The mean size, unless a few large elements, such as those of a mask, would hide all the others.
double typical_size(const Numbers& numbers) {
  Numbers sizes = sizes_of(numbers);
  if (sizes.empty()) return 0;
  const auto middle = sizes.begin() + (std::ssize(sizes) - 1) / 2;
  std::ranges::nth_element(sizes, middle);
  return std::min(mean_of(sizes), 8 * *middle);
}

bool is_same_number(double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); }

// How far each element may be off on account of its neighbours. Empty if there are none.
Numbers leeway_of(const Numbers& wanted, std::span<const Tensor> neighbours, bool is_whole) {
  constexpr double kFactor = 4;
  if (neighbours.empty()) return {};
  Numbers leeway(wanted.size());
  for (const Tensor& neighbour : neighbours) {
    const Numbers near = numbers_in(neighbour);
    for (size_t k = 0; k < wanted.size(); ++k) {
      if (is_same_number(wanted[k], near[k])) continue;
      const double moved = std::abs(wanted[k] - near[k]);
      leeway[k] = std::max(leeway[k], is_whole || !std::isfinite(moved) ? HUGE_VAL : kFactor * moved);
    }
  }
  // One element may stay put by chance.
  Numbers finite = leeway;
  std::erase(finite, HUGE_VAL);
  const double usual = std::min(mean_of(finite), typical_size(finite));
  for (double& one : leeway) one = std::max(one, usual);
  return leeway;
}

bool has_oddity(const Numbers& numbers) {
  return !std::ranges::all_of(numbers, [](double number) { return std::isfinite(number); });
}

// Nothing says what such a number becomes as an integer, or where a NaN stands in an order. Infinities that cancel in
// one order of a sum need not in another.
bool is_undefined_after(double oddity, ElementType type, const Numbers& wanted, const Numbers& got) {
  if (is_whole_type(type)) return type != ElementType::Bool;
  if (std::isnan(oddity)) return !has_oddity(wanted) && !has_oddity(got);
  return std::ranges::any_of(wanted, [](double number) { return std::isnan(number); });
}

std::string place_of(int64_t index, const Ints& shape) {
  Ints place(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; index /= shape[axis]) place[axis] = index % shape[axis];
  return shape.empty() ? "it" : str("element [{}]", join(place, ","));
}

// The norm of the errors beyond the leeway, over that of the elements. Each one that is not finite, or as large as a
// mask, is a tensor of its own.
double error_by_norm(const Numbers& wanted, const Numbers& got, const Numbers& leeway, double floor) {
  constexpr double kMask = 1e4;
  double errors = 0;
  double sizes = 0;
  double worst_apart = 0;
  for (size_t k = 0; k < wanted.size(); ++k) {
    const double spare = leeway.empty() ? 0 : leeway[k];
    double error = is_same_number(wanted[k], got[k]) || std::isinf(spare) ? 0 : std::abs(wanted[k] - got[k]);
    if (!std::isfinite(error)) return HUGE_VAL;
    error = std::max(error - spare, 0.0);
    if (std::abs(wanted[k]) < kMask) {
      errors += error * error;
      sizes += (std::abs(wanted[k]) + floor) * (std::abs(wanted[k]) + floor);
    } else if (error > 0) {
      worst_apart = std::max(worst_apart, error / std::abs(wanted[k]));
    }
  }
  return std::max(errors == 0 ? 0 : std::sqrt(errors / sizes), worst_apart);
}

Gap compare_numbers(const Tensor& wanted, const Tensor& got, const Tolerance& tolerance,
                    std::span<const Tensor> neighbours) {
  const bool is_whole = is_whole_type(wanted.type());
  const Numbers left = numbers_in(wanted);
  const Numbers right = numbers_in(got);
  // A double does not hold every integer.
  const bool has_integers = is_whole && is_whole_type(got.type());
  const Ints left_integers = has_integers ? wanted.to_ints() : Ints();
  const Ints right_integers = has_integers ? got.to_ints() : Ints();
  const Numbers leeway = leeway_of(left, neighbours, is_whole);

  if (tolerance.oddity && is_undefined_after(*tolerance.oddity, wanted.type(), left, right)) return {};
  const bool lets_spread = tolerance.oddity && has_oddity(left) && has_oddity(right);

  const double typical = typical_size(left);
  const double floor = tolerance.relative > 0 ? tolerance.absolute / tolerance.relative : 0;
  Gap gap;
  size_t wrong = 0;
  size_t worst = 0;
  double worst_error = -1;
  for (size_t k = 0; k < left.size(); ++k) {
    gap.has_substance |= std::isfinite(left[k]);
    if (has_integers ? left_integers[k] == right_integers[k] : is_same_number(left[k], right[k])) continue;
    const bool is_finite = std::isfinite(left[k]) && std::isfinite(right[k]);
    if (!is_finite && lets_spread) continue;
    const double error = is_finite ? std::max(std::abs(left[k] - right[k]), has_integers ? 1.0 : 0.0) : HUGE_VAL;
    const double size = is_finite ? std::abs(left[k]) + typical : 0;
    if (is_finite) {
      gap.absolute = std::max(gap.absolute, error);
      gap.relative = std::max(gap.relative, error / (size + floor > 0 ? size + floor : error));
    }
    const double allowed = is_whole ? 0 : tolerance.absolute + tolerance.relative * size;
    if (error <= allowed + (leeway.empty() ? 0 : leeway[k])) continue;
    ++wrong;
    if (error > worst_error) std::tie(worst, worst_error) = std::pair(k, error);
  }
  if (tolerance.is_by_norm && !is_whole) {
    const double by_norm = error_by_norm(left, right, leeway, floor);
    gap.relative = std::min(gap.relative, by_norm);
    if (by_norm <= tolerance.relative) return gap;
  }
  if (wrong == 0) return gap;
  const size_t parts = is_complex(wanted.type()) ? 2 : 1;
  const auto show = [&](const Numbers& numbers, const Ints& integers) {
    return has_integers ? str("{}", integers[worst]) : str("{:.7g}", numbers[worst]);
  };
  gap.fault = str("{} is {}, not {}", place_of(static_cast<int64_t>(worst / parts), wanted.shape()),
                  show(right, right_integers), show(left, left_integers));
  if (left.size() > 1) gap.fault += str(" ({} of {} differ)", wrong, left.size());
  return gap;
}

bool can_stand_for(ElementType wanted, ElementType got, const Tolerance& tolerance) {
  return wanted == got || (tolerance.allows_other_types && is_number_type(wanted) && is_number_type(got) &&
                           is_complex(wanted) == is_complex(got));
}

std::string contrast_types(const Tensor& wanted, const Tensor& got) {
  const auto type = [](const Tensor& tensor) { return spell(Type::tensor(tensor.type(), to_shape(tensor.shape()))); };
  return str("it is {}, not {}", type(got), type(wanted));
}

Gap compare_tensors(const Tensor& wanted, const Tensor& got, const Tolerance& tolerance,
                    std::vector<Tensor> neighbours) {
  if (!can_stand_for(wanted.type(), got.type(), tolerance)) return {.fault = contrast_types(wanted, got)};
  if (wanted.shape() != got.shape()) {
    const bool are_empty = wanted.count() == 0 && got.count() == 0 && wanted.rank() == got.rank();
    // A shape that depends on values may hang by a rounding error too.
    const bool may_differ = (are_empty && tolerance.allows_other_empty_shapes) ||
                            std::ranges::contains(neighbours, got.shape(), &Tensor::shape);
    return {.fault = may_differ ? "" : contrast_types(wanted, got)};
  }
  if (wanted.count() == 0) return {};
  std::erase_if(neighbours, [&](const Tensor& near) { return near.shape() != wanted.shape(); });
  if (is_number_type(wanted.type())) return compare_numbers(wanted, got, tolerance, neighbours);
  constexpr int64_t kShown = 16;
  return {.has_substance = true,
          .fault = wanted == got ? "" : str("it is {}, not {}", spell(got, kShown), spell(wanted, kShown))};
}

// An optional has one tensor or none.
std::vector<Tensor> tensors_in(const Data& data) {
  if (const auto* tensor = std::get_if<Tensor>(&data)) return {*tensor};
  const auto* sequence = std::get_if<Sequence>(&data);
  return sequence ? sequence->items : std::vector<Tensor>();
}

std::string_view kind_of(const Data& data) {
  constexpr std::string_view kKinds[] = {"empty", "a tensor", "a sequence"};
  return kKinds[data.index()];
}

// What is measured of each run of a random output.
constexpr std::array<std::string_view, 5> kTraits{"number of elements", "mean", "spread", "change from row to row",
                                                  "change from run to run"};
constexpr size_t kChangeBetweenRuns = 4;
using Traits = std::array<Numbers, kTraits.size()>;

double mean_distance(std::span<const double> a, std::span<const double> b) {
  Numbers distances;
  for (size_t k = 0; k < std::min(a.size(), b.size()); ++k) distances.push_back(std::abs(a[k] - b[k]));
  return mean_of(distances);
}

Traits traits_of(std::span<const Data> runs) {
  Traits traits;
  Numbers before;
  for (const Data& run : runs) {
    Numbers numbers;
    size_t row = 0;
    for (const Tensor& tensor : tensors_in(run)) {
      if (is_number_type(tensor.type())) numbers.append_range(numbers_in(tensor));
      const bool has_rows = std::holds_alternative<Tensor>(run) && tensor.rank() > 0 && tensor.count() > 0;
      if (row == 0) row = numbers.size() / (has_rows ? tensor.shape()[0] : 1);
    }
    std::ranges::replace_if(numbers, [](double number) { return !std::isfinite(number); }, 0);
    const double mean = mean_of(numbers);
    traits[0].push_back(static_cast<double>(numbers.size()));
    traits[1].push_back(mean);
    traits[2].push_back(mean_distance(numbers, Numbers(numbers.size(), mean)));
    traits[3].push_back(mean_distance(numbers, std::span(numbers).subspan(row)));
    if (&run != runs.data()) traits[kChangeBetweenRuns].push_back(mean_distance(numbers, before));
    before = std::move(numbers);
  }
  return traits;
}

double variance_of_mean(const Numbers& numbers) {
  const double mean = mean_of(numbers);
  double total = 0;
  for (const double number : numbers) total += (number - mean) * (number - mean);
  return total / static_cast<double>(numbers.size() * (numbers.size() - 1));
}

}  // namespace

Gap compare(const Data& wanted, const Data& got, const Tolerance& tolerance, std::span<const Data> neighbours) {
  if (wanted.index() != got.index()) return {.fault = str("it is {}, not {}", kind_of(got), kind_of(wanted))};
  const std::vector<Tensor> left = tensors_in(wanted);
  const std::vector<Tensor> right = tensors_in(got);
  if (left.size() != right.size()) return {.fault = str("it has {} items, not {}", right.size(), left.size())};
  std::vector<std::vector<Tensor>> near(left.size());
  for (const Data& neighbour : neighbours) {
    const std::vector<Tensor> items = tensors_in(neighbour);
    for (size_t k = 0; k < items.size() && items.size() == left.size(); ++k) near[k].push_back(items[k]);
  }
  Gap all;
  for (size_t k = 0; k < left.size(); ++k) {
    const Gap gap = compare_tensors(left[k], right[k], tolerance, std::move(near[k]));
    for (const auto field : {&Gap::absolute, &Gap::relative}) all.*field = std::max(all.*field, gap.*field);
    all.has_substance |= gap.has_substance;
    if (all.fault.empty() && !gap.fault.empty())
      all.fault = std::holds_alternative<Sequence>(wanted) ? str("in item {}, {}", k, gap.fault) : gap.fault;
  }
  return all;
}

double mean_size(const Data& data) {
  double greatest = 0;
  for (const Tensor& tensor : tensors_in(data)) {
    if (is_number_type(tensor.type())) greatest = std::max(greatest, mean_of(sizes_of(numbers_in(tensor))));
  }
  return greatest;
}

std::string compare_draws(std::span<const Data> wanted, std::span<const Data> got, const Tolerance& tolerance) {
  const auto* first = std::get_if<Tensor>(&wanted.front());
  const auto* second = std::get_if<Tensor>(&got.front());
  if (first && second) {
    const auto has_first_shape = [&](const Data& run) { return tensors_in(run).at(0).shape() == first->shape(); };
    const bool has_one_shape = wanted.size() > 2 && std::ranges::all_of(wanted, has_first_shape);
    if (!can_stand_for(first->type(), second->type(), tolerance) || first->rank() != second->rank() ||
        (has_one_shape && first->count() > 0 && std::ranges::none_of(got, has_first_shape)))
      return contrast_types(*first, *second);
  }
  if (wanted.size() < 3) return {};
  const Traits left = traits_of(wanted);
  const Traits right = traits_of(got);
  const auto changes = [](const Traits& traits) {
    return std::ranges::count_if(traits[kChangeBetweenRuns], [](double change) { return change > 0; });
  };
  constexpr size_t kEnoughRuns = 16;
  const bool has_enough = wanted.size() >= kEnoughRuns;
  if (changes(right) == 0 && changes(left) == std::ssize(wanted) - 1 && (has_enough || left[0][0] >= kEnoughRuns))
    return "it is the same on every run, and in the original it is random";
  // Welch's test, at a level that chance does not reach.
  constexpr double kStandardErrors = 7;
  for (size_t k = 0; k < kTraits.size() && has_enough; ++k) {
    const double ours = mean_of(left[k]);
    const double theirs = mean_of(right[k]);
    const double noise = kStandardErrors * std::sqrt(variance_of_mean(left[k]) + variance_of_mean(right[k]));
    const double size = std::abs(ours) + mean_of(left[2]);
    if (std::abs(ours - theirs) > noise + tolerance.absolute + tolerance.relative * size)
      return str("over {} runs its {} is {:.4g}, not {:.4g}", wanted.size(), kTraits[k], theirs, ours);
  }
  return {};
}

}  // namespace regraft::probing
