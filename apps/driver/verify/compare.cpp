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

// Lowers each element's entry to a few times the greatest of `numbers` in any slice that the element lies in.
void cap_by_slices(const Numbers& numbers, const Ints& shape, Numbers& entries) {
  constexpr double kFactor = 4;
  // Fewer may all be small by chance.
  constexpr size_t kLeastElements = 4;
  size_t stride = numbers.size();
  for (const int64_t length : shape) {
    const auto size = static_cast<size_t>(length);
    stride /= size;
    if (size == 1 || numbers.size() / size < kLeastElements) continue;
    Numbers greatest(size);
    for (size_t k = 0; k < numbers.size(); ++k) {
      double& most = greatest[k / stride % size];
      most = std::max(most, std::abs(numbers[k]));
    }
    for (size_t k = 0; k < numbers.size(); ++k) {
      if (const double most = greatest[k / stride % size]; most > 0) entries[k] = std::min(entries[k], kFactor * most);
    }
  }
}

bool is_same_number(double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); }

// How far each element may be off on account of its neighbours. Empty if there are none.
Numbers leeway_of(const Numbers& wanted, const Ints& shape, std::span<const Tensor> neighbours, bool is_whole) {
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
  Numbers usual(leeway.size(), std::min(mean_of(finite), typical_size(finite)));
  cap_by_slices(leeway, shape, usual);
  for (size_t k = 0; k < leeway.size(); ++k) leeway[k] = std::max(leeway[k], usual[k]);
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
  const Numbers leeway = leeway_of(left, wanted.shape(), neighbours, is_whole);

  if (tolerance.oddity && is_undefined_after(*tolerance.oddity, wanted.type(), left, right)) return {};
  const bool lets_spread = tolerance.oddity && has_oddity(left) && has_oddity(right);

  Numbers typical(left.size(), typical_size(left));
  if (tolerance.is_by_slice && left != right) cap_by_slices(left, wanted.shape(), typical);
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
    const double size = is_finite ? std::abs(left[k]) + typical[k] : 0;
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

// Of all its tensors, with zeros for those that are not finite.
Numbers drawn_numbers(const Data& run) {
  Numbers numbers;
  for (const Tensor& tensor : tensors_in(run)) {
    if (is_number_type(tensor.type())) numbers.append_range(numbers_in(tensor));
  }
  std::ranges::replace_if(numbers, [](double number) { return !std::isfinite(number); }, 0);
  return numbers;
}

// A sequence's rows are its items.
size_t row_length_of(const Data& run, size_t count) {
  const auto* tensor = std::get_if<Tensor>(&run);
  const size_t rows = tensor && tensor->rank() > 0 ? tensor->shape()[0] : tensors_in(run).size();
  return count / std::max<size_t>(rows, 1);
}

Traits traits_of(std::span<const Data> runs) {
  Traits traits;
  Numbers before;
  for (const Data& run : runs) {
    Numbers numbers = drawn_numbers(run);
    const size_t row = row_length_of(run, numbers.size());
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

constexpr size_t kEnoughRuns = 16;

// Welch's test, at a level that chance does not reach. `spread` is that of the output's elements.
std::string contrast_means(std::string_view what, const Numbers& wanted, const Numbers& got, double spread,
                           const Tolerance& tolerance) {
  constexpr double kStandardErrors = 8;
  const double ours = mean_of(wanted);
  const double theirs = mean_of(got);
  const double noise = kStandardErrors * std::sqrt(variance_of_mean(wanted) + variance_of_mean(got));
  const bool differs =
      std::abs(ours - theirs) > noise + tolerance.absolute + tolerance.relative * (std::abs(ours) + spread);
  return differs ? str("{} is {:.4g}, not {:.4g}", what, theirs, ours) : "";
}

// Elements that have changed places leave every figure of the whole as it was. Only some are looked at.
std::string contrast_elements(const Draws& draws, double spread, const Tolerance& tolerance) {
  constexpr size_t kMostElements = 256;
  const size_t count = drawn_numbers(draws.wanted.front()).size();
  const size_t step = count / kMostElements + 1;
  std::array<std::vector<Numbers>, 2> samples;
  for (const size_t side : {0, 1}) {
    samples[side].resize((count + step - 1) / step);
    for (const Data& run : side == 0 ? draws.wanted : draws.got) {
      const Numbers numbers = drawn_numbers(run);
      if (numbers.size() != count) return {};
      for (size_t k = 0; k < count; k += step) samples[side][k / step].push_back(numbers[k]);
    }
  }
  std::string fault;
  for (size_t k = 0; k < samples[0].size() && fault.empty(); ++k)
    fault = contrast_means(str("mean at element {}", k * step), samples[0][k], samples[1][k], spread, tolerance);
  return fault;
}

std::string over_runs(const Draws& draws, const std::string& fault) {
  return fault.empty() ? "" : str("over {} runs its {}", draws.wanted.size(), fault);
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

bool is_all_finite(const Data& data) {
  return std::ranges::none_of(tensors_in(data), [](const Tensor& tensor) {
    return is_float(tensor.type()) && has_oddity(tensor.to_doubles());
  });
}

std::string compare_draws(const Draws& draws, const Tolerance& tolerance) {
  const std::vector<Data>& wanted = draws.wanted;
  const std::vector<Data>& got = draws.got;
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
  const bool has_enough = wanted.size() >= kEnoughRuns;
  if (changes(right) == 0 && changes(left) == std::ssize(wanted) - 1 && (has_enough || left[0][0] >= kEnoughRuns))
    return "it is the same on every run, and in the original it is random";
  if (!has_enough) return {};
  const double spread = mean_of(left[2]);
  std::string fault;
  for (size_t k = 0; k < kTraits.size() && fault.empty(); ++k)
    fault = contrast_means(kTraits[k], left[k], right[k], spread, tolerance);
  return over_runs(draws, fault.empty() ? contrast_elements(draws, spread, tolerance) : fault);
}

std::string compare_distances(const Draws& draws, const Draws& other, std::string_view other_name,
                              const Tolerance& tolerance) {
  if (draws.wanted.size() < kEnoughRuns) return {};
  const auto distances = [&](std::vector<Data> Draws::* side) {
    Numbers all;
    for (size_t k = 0; k < (draws.*side).size(); ++k)
      all.push_back(mean_distance(drawn_numbers((draws.*side)[k]), drawn_numbers((other.*side)[k])));
    return all;
  };
  return over_runs(draws, contrast_means(str("distance from '{}'", other_name), distances(&Draws::wanted),
                                         distances(&Draws::got), mean_size(draws.wanted.front()), tolerance));
}

}  // namespace regraft::probing
