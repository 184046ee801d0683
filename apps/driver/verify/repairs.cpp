#include "regraft/apps/driver/verify/repairs.h"

#include <cmath>
#include <ranges>

#include "regraft/apps/driver/verify/causes.h"

namespace regraft::probing {
namespace {

constexpr int64_t kLargestSize = 1 << 20;
// How many of the nearest variables and inputs are changed one at a time.
constexpr size_t kMostSuspects = 8;

class Repairer {
 public:
  Repairer(const InputSpace& space, const Plan& plan, const Run& failure, std::span<const size_t> held,
           const TryPlan& attempt)
      : space_(space), plan_(plan), failure_(failure), attempt_(attempt) {
    Values operands;
    if (failure.node) {
      for (const Use* use : failure.node->inputs()) operands.push_back(use->value());
      // A loop that never ends may read more than its operands.
      if (const Port* condition = failure.node->port(Role::Condition)) operands.push_back(condition->result());
      // It may be that the node is not meant to run.
      for (const Node* owner = failure.node->graph().owner(); owner; owner = owner->graph().owner()) {
        operands.push_back(owner->operand(0));
        if (const Port* condition = owner->port(Role::Condition)) operands.push_back(condition->input());
      }
    } else {
      for (const InputSpace::Input& input : space.inputs()) operands.push_back(input.declared->value);
    }
    causes_ = causes_of(operands, space);
    for (size_t index = 0; index < space.variables().size(); ++index) {
      if (space.variables()[index].is_free() && !std::ranges::contains(held, index)) movable_.push_back(index);
    }
    std::erase_if(causes_.variables, [&](size_t index) { return std::ranges::contains(held, index); });
    causes_.variables = space.representatives(causes_.variables, kMostSuspects);
    // A mask follows the tokens, and not the other way round.
    std::ranges::sort(causes_.variables, std::greater());
    find_numbers();
  }

  bool offer_likely_sizes() const {
    Ints sizes = numbers_;
    Ints present;
    for (const int64_t size : plan_.sizes) add_once(present, size);
    present.resize(std::min(present.size(), kMostSuspects));
    for (const int64_t size : present) add_size(sizes, size);
    for (const int64_t first : present) {
      for (const int64_t second : present) add_size(sizes, first + second);
    }
    // Only now, since 1 broadcasts against anything.
    if (std::erase(sizes, 1) > 0 || !sizes.empty()) sizes.push_back(1);
    return offer_sizes(sizes);
  }

  bool offer_customary_sizes() const {
    return offer_sizes({2, 3, 4, 6, 8, 12, 16, 32, 64, 128, 224, 256, 512, 28, 96, 299, 384, 640, 1024, 4096, 16000});
  }

  bool offer_values() const {
    std::vector<size_t> suspects = causes_.inputs;
    const auto is_whole = [&](size_t index) {
      const InputSpace::Input& input = space_.inputs()[index];
      return !is_float(input.element) || input.hint.use != Hint::Use::Data;
    };
    std::ranges::stable_partition(suspects, is_whole);
    for (const size_t index : suspects | std::views::take(kMostSuspects)) {
      for (const Filling& filling : fillings_for(index, is_whole(index))) {
        Plan next = plan_;
        next.fillings[index] = filling;
        if (attempt_(next)) return true;
      }
    }
    Plan next = plan_;
    for (int round = 0; round < 3 && !suspects.empty(); ++round) {
      ++next.seed;
      if (attempt_(next)) return true;
    }
    return false;
  }

 private:
  static void add_size(Ints& sizes, int64_t size) {
    if (size > 0 && size <= kLargestSize) add_once(sizes, size);
  }

  // Those that the failed node has to do with.
  void find_numbers() {
    if (!failure_.node) return;
    for (const Ints& shape : failure_.operand_shapes | std::views::take(kMostSuspects)) {
      for (const int64_t size : shape) add_size(numbers_, size);
    }
    for (const Value* operand : failure_.node->operands() | std::views::take(kMostSuspects)) {
      int64_t all = 1;
      for (const double number : small_constant(operand)) {
        if (number < 1 || number > kLargestSize || number != std::floor(number)) continue;
        add_size(numbers_, static_cast<int64_t>(number));
        add_size(numbers_, static_cast<int64_t>(number) + 1);
        all = std::min(all * static_cast<int64_t>(number), kLargestSize + 1);
      }
      add_size(numbers_, all);
    }
    for (const auto& [name, attribute] : failure_.node->attributes()) {
      if (const auto* number = std::get_if<int64_t>(&attribute)) add_size(numbers_, *number);
    }
  }

  // Each suspect with those of its kind, alone, and with those of its size.
  bool offer_sizes(const Ints& sizes) const {
    std::vector<std::vector<size_t>> groups;
    for (const size_t suspect : causes_.variables) {
      std::vector<size_t> kin;
      std::vector<size_t> equals;
      for (const size_t other : movable_) {
        if (plan_.sizes[other] != plan_.sizes[suspect]) continue;
        equals.push_back(other);
        if (space_.variables()[other].kind == space_.variables()[suspect].kind) kin.push_back(other);
      }
      for (const auto& group : {kin, {suspect}, equals}) add_once(groups, group);
    }
    for (const int64_t size : sizes) {
      for (const auto& group : groups) {
        if (attempt_(space_.resized(plan_, group, size))) return true;
      }
    }
    return false;
  }

  std::vector<Filling> fillings_for(size_t index, bool is_whole) const {
    using enum Filling::Pattern;
    const InputSpace::Input& input = space_.inputs()[index];
    std::vector<Filling> all{input.hint.usual};
    if (input.declared->default_value) all.insert(all.begin(), {Default});
    if (!is_whole) {
      all.append_range(std::vector{Filling::uniform(0.1, 0.9), Filling::uniform(1, 3), Filling::whole(0, 1),
                                   Filling::listed({1}), Filling::listed({0}), Filling::uniform(-2, -0.1)});
      return all;
    }
    const Ints shape = space_.shape_of(index, plan_);
    const int64_t count = element_count(shape);
    if (shape.size() == 1 && count > 1 && count <= 8) add_shapes(count, all);
    all.append_range(std::vector{Filling::whole(0, 1), Filling::listed({1}), Filling::listed({0})});
    if (input.element == ElementType::Bool) return all;
    Ints tried;
    for (size_t k = 0; k < plan_.sizes.size() && tried.size() < kMostSuspects; ++k) {
      if (std::ranges::contains(tried, plan_.sizes[k])) continue;
      tried.push_back(plan_.sizes[k]);
      const Dim size(space_.variables()[k].symbol);
      if (count > 1) all.push_back(Filling::up_to(Offsets, 0, size));
      all.push_back(Filling::up_to(Lengths, 1, size));
    }
    all.push_back({.pattern = Positions, .high = kLargestSize});
    for (const double number : {2.0, -1.0, 3.0}) all.push_back(Filling::listed({number}));
    for (const int64_t number : numbers_) all.push_back(Filling::listed({static_cast<double>(number)}));
    for (const double number : causes_.constants) all.push_back(Filling::listed({number}));
    return all;
  }

  // For an input that may be a shape.
  void add_shapes(int64_t rank, std::vector<Filling>& all) const {
    for (const Ints& shape : failure_.operand_shapes) {
      if (std::ssize(shape) == rank) all.push_back(Filling::listed({shape.begin(), shape.end()}));
    }
    std::vector<double> open(rank, 1);
    open.front() = -1;
    for (const int64_t size : numbers_) {
      open.back() = static_cast<double>(size);
      all.push_back(Filling::listed(open));
    }
  }

  const InputSpace& space_;
  const Plan& plan_;
  const Run& failure_;
  const TryPlan& attempt_;
  Causes causes_;
  std::vector<size_t> movable_;
  Ints numbers_;
};

}  // namespace

bool offer_repairs(const InputSpace& space, const Plan& plan, const Run& failure, bool blames_sizes,
                   std::span<const size_t> held, const TryPlan& attempt) {
  const Repairer repairer(space, plan, failure, held, attempt);
  if (blames_sizes) return repairer.offer_likely_sizes() || repairer.offer_customary_sizes() || repairer.offer_values();
  return repairer.offer_values() || repairer.offer_likely_sizes() || repairer.offer_customary_sizes();
}

}  // namespace regraft::probing
