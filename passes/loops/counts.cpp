// A loop is told once when to end: a condition that only counts becomes the count, and a count that only restates
// the slices' length goes.
#include <algorithm>

#include "regraft/core/control_flow.h"
#include "regraft/core/error.h"
#include "regraft/core/ops/operands.h"
#include "regraft/passes/building.h"
#include "regraft/passes/loops/affine.h"
#include "regraft/passes/loops/comparison.h"
#include "regraft/passes/loops/family.h"
#include "regraft/passes/loops/stacking.h"

namespace regraft::passes {
namespace {

// Sums and differences of these cannot overflow.
constexpr Interval kModest{-(int64_t{1} << 61), int64_t{1} << 61};

// A part of the condition that compares a counter with a limit, which the counter nears by `pace` on each trip.
struct Countdown {
  Comparison comparison;
  bool counts_up = true;
  Affine counter;
  int64_t pace = 1;

  const Side& moving() const { return counts_up ? comparison.lesser : comparison.greater; }
  const Side& limit() const { return counts_up ? comparison.greater : comparison.lesser; }
  Dim gap_after(const Dim& trip) const {
    return (limit().element() - counter.at(trip)) * (counts_up ? 1 : -1) + comparison.slack;
  }
};

bool is_made_of_sizes(const Dim& dim) { return std::ranges::all_of(dim.symbols(), &Symbol::is_size); }

// The counter must reach the limit before it wraps. Trip numbers are trusted to fit, as sizes are.
bool cannot_wrap(const Countdown& countdown) {
  const ElementType type = countdown.moving().value->element_type();
  if (type != ElementType::I32 && type != ElementType::I64) return false;
  if (is_made_of_sizes(countdown.counter.start) && kModest.contains(countdown.counter.start.range())) return true;
  const int64_t overshoot = countdown.pace - 1 + countdown.comparison.slack;
  const Interval limit = countdown.limit().range();
  return countdown.counts_up ? limit.max <= range_of(type).max - overshoot
                             : limit.min >= range_of(type).min + overshoot;
}

bool rounding_is_understood(const Countdown& countdown) {
  const auto& rounding = countdown.comparison.rounding;
  if (!rounding) return true;
  const Interval start = countdown.counter.start.range();
  if (start.min < 0 || start.max >= exact_integers_in(ElementType::F32) || !countdown.counts_up) return false;
  // No loop lives to count to 2^53.
  return *rounding == ElementType::F64 || (*rounding == ElementType::F32 && countdown.comparison.slack == 0 &&
                                           kModest.contains(countdown.limit().range()));
}

// Both ways to read `a != b` as an ordering.
std::vector<Comparison> orderings_of(const Value& condition) {
  const Node* negation = condition.produced_by("Not");
  const Node* equal = negation ? negation->operand(0)->produced_by("Equal") : nullptr;
  if (!equal) return {};
  return {{{equal->operand(0)}, {equal->operand(1)}}, {{equal->operand(1)}, {equal->operand(0)}}};
}

// A test made before the loop. There, `a != b` is `a < b` if `a` is no higher.
std::optional<Comparison> first_test_of(const Value& condition) {
  for (const Comparison& ordering : orderings_of(condition)) {
    if (provably_less_equal(known_dim(ordering.lesser.value), known_dim(ordering.greater.value))) return ordering;
  }
  return comparison_of(condition);
}

// In the body, `t != n` is `t < n` for a counter that starts no higher and takes every value.
std::optional<Comparison> test_of(const Node& loop, const Value& condition, const Values& first_tests) {
  for (const Comparison& ordering : orderings_of(condition)) {
    const auto gap = affine_in(loop, ordering.gap());
    if (!gap || gap->step != -1) continue;
    const auto keeps_gap_open = [&](const Value* test) {
      const auto first = first_test_of(*test);
      return first && !first->rounding && first->gap() == gap->at(-1);
    };
    if (provably_less_equal(0, gap->start) || std::ranges::any_of(first_tests, keeps_gap_open)) return ordering;
  }
  return comparison_of(condition);
}

std::optional<Countdown> countdown_of(const Node& loop, const Value& condition, const Values& first_tests) {
  const auto comparison = test_of(loop, condition, first_tests);
  if (!comparison) return std::nullopt;
  const auto lesser = affine_in(loop, comparison->lesser.element());
  const auto greater = affine_in(loop, comparison->greater.element());
  if (!lesser || !greater || (lesser->step == 0) == (greater->step == 0)) return std::nullopt;
  const bool counts_up = greater->step == 0;
  Countdown countdown{*comparison, counts_up, counts_up ? *lesser : *greater, lesser->step - greater->step};
  if (countdown.pace < 0 || !cannot_wrap(countdown) || !rounding_is_understood(countdown)) return std::nullopt;
  return countdown;
}

// Whether `a` holds on every trip on which `b` does.
bool follows_from(const Countdown& a, const Countdown& b) {
  return a.counts_up == b.counts_up && a.pace == b.pace && a.comparison.rounding == b.comparison.rounding &&
         a.limit().element() == b.limit().element() && is_made_of_sizes(a.counter.start) &&
         is_made_of_sizes(b.counter.start) && provably_less_equal(b.gap_after(0), a.gap_after(0));
}

// Facts alone, since a limit that has wrapped proves nothing.
bool is_exact(const Side& side) { return !side.value || known_dim(side.value) == side.element(); }

class CountRecovery {
 public:
  CountRecovery(Port& condition, Patch& patch)
      : loop_(condition.node()), condition_(condition), patch_(patch), count_(loop_.operand(0)) {
    if (condition.input()) to_start_ = conjuncts_of(condition.input());
    // This is how exporters say that there is no count.
    if (known_int(count_) >= kModest.max) count_ = nullptr;
  }

  Outcome run() {
    const Values parts = conjuncts_of(condition_.result());
    for (Value* part : parts) sort(part);
    if (!condition_.input() && (!countdowns_.empty() || !to_go_on_.empty())) {
      return declined("runtimes differ on a condition with no first value");
    }
    const bool has_other_end = count_ || loop_.port(Role::Slice) || countdowns_.size() + to_go_on_.size() > 1;
    for (const Countdown& countdown : countdowns_) limit_count(trips_allowed(countdown, has_other_end));
    const size_t dropped =
        to_go_on_.empty() ? std::erase_if(to_start_, [&](Value* part) { return count_implies(*part); }) : 0;
    if (to_go_on_.size() == parts.size() && (dropped == 0 || !to_start_.empty())) {
      return declined("the condition does not just count");
    }
    if (!count_ && !loop_.port(Role::Slice)) count_ = loop_.operand(0);
    to_go_on_.empty() ? drop_condition()
                      : patch_.set(*condition_.result_uses()[0], all_of(to_go_on_, condition_.result()));
    if (count_ && count_ != loop_.operand(0)) patch_.set(*loop_.inputs()[0], count_);
    return applied();
  }

 private:
  void sort(Value* part) {
    const auto is_same = [&](Value* first) { return source_of(first) == source_of(part); };
    if (std::ranges::any_of(to_start_, is_same)) return;
    const auto countdown = countdown_of(loop_, *part, to_start_);
    if (!countdown) return to_go_on_.push_back(part);
    if (outlasts_count(*countdown)) return;
    if (std::ranges::any_of(countdowns_, [&](const Countdown& kept) { return follows_from(*countdown, kept); })) return;
    std::erase_if(countdowns_, [&](const Countdown& kept) { return follows_from(kept, *countdown); });
    countdowns_.push_back(*countdown);
  }

  // What it says after the last trip does not matter.
  bool outlasts_count(const Countdown& countdown) const {
    if (countdown.comparison.rounding == ElementType::F32 || !is_exact(countdown.limit())) return false;
    return is_made_of_sizes(countdown.counter.start) &&
           (provably_less(0, countdown.gap_after(trip_bound(loop_) - 2)) ||
            provably_less(0, countdown.gap_after(known_dim(loop_.operand(0)) - 2)));
  }

  bool count_implies(const Value& part) const {
    const auto comparison = first_test_of(part);
    return comparison && !comparison->rounding && is_exact(comparison->lesser) && is_exact(comparison->greater) &&
           (provably_less_equal(known_dim(count_), comparison->gap()) ||
            provably_less_equal(trip_bound(loop_), comparison->gap()));
  }

  // The part of the first condition that is the same test, one step earlier. The count takes its place.
  std::optional<Comparison> take_first_test(const Countdown& countdown) {
    for (Value* part : to_start_) {
      const auto first = first_test_of(*part);
      if (!first || first->rounding || first->slack != countdown.comparison.slack) continue;
      const Side& limit = countdown.counts_up ? first->greater : first->lesser;
      if (first->gap() != countdown.gap_after(-1) || limit.element() != countdown.limit().element()) continue;
      std::erase(to_start_, part);
      return first;
    }
    return std::nullopt;
  }

  Value* outside(const Side& side) {
    if (!side.value) return scalar(patch_, side.number);
    const bool is_inner = &side.value->graph() == &loop_.body();
    return as_index(patch_,
                    patch_.import(loop_.graph(), is_inner ? on_first_trip(patch_, loop_, side.value) : side.value));
  }

  Value* trips_allowed(const Countdown& countdown, bool has_other_end) {
    const auto first = take_first_test(countdown);
    const Comparison& test = first ? *first : countdown.comparison;
    Value* low = outside(test.lesser);
    Value* high = outside(test.greater);
    if (countdown.comparison.rounding == ElementType::F32) high = first_not_below_in_f32(patch_, high);
    const int64_t extra = test.slack + countdown.pace - 1;
    const bool is_modest = kModest.contains(test.lesser.range()) && kModest.contains(test.greater.range());
    if (!is_modest && (known_int(low) != 0 || extra > 0 || !first)) {
      // A count that overflows stands for a loop that never ends, unless something else ends it.
      require(!has_other_end || test.greater.range().max <= kModest.max ||
                  (first && extra == 0 && test.lesser.range().min >= 0),
              "the count could overflow");
      require(test.slack == 0 || test.lesser.range().min > Interval().min, "the count could overflow");
      high = not_below(patch_, high, shifted(patch_, low, -test.slack));
    }
    Value* trips = shifted(patch_, known_int(low) == 0 ? high : patch_.add("Sub", {high, low}), extra);
    if (countdown.pace > 1) trips = patch_.add("Div", {trips, scalar(patch_, countdown.pace)});
    // Otherwise the first trip is made before the test.
    return first ? trips : not_below(patch_, shifted(patch_, trips, 1), scalar(patch_, 1));
  }

  void limit_count(Value* trips) {
    if (count_ && provably_less_equal(known_dim(count_), known_dim(trips))) return;
    const bool is_lower = !count_ || provably_less_equal(known_dim(trips), known_dim(count_));
    count_ = is_lower ? trips : least_of(patch_, as_scalar(patch_, count_), trips);
  }

  Value* all_of(const Values& parts, const Value* shaped_like) {
    Value* all = parts[0];
    for (Value* part : std::span(parts).subspan(1)) all = patch_.add("And", {all, part});
    if (!shaped_like || all->rank() == shaped_like->rank()) return all;
    return shaped_like->rank() == 1 ? as_vector(patch_, all) : as_scalar(patch_, all);
  }

  void drop_condition() {
    require(count_ || loop_.port(Role::Slice), "nothing else ends the loop");
    if (!to_start_.empty()) {
      Value* starts = as_index(patch_, all_of(to_start_, nullptr));
      count_ = patch_.add("Mul", {count_ ? as_scalar(patch_, count_) : trips_of(patch_, loop_), starts});
    }
    Value* parameter = condition_.parameter();
    patch_.replace(parameter, patch_.constant(loop_.body(), *parameter->facts.known_tensor()));
    patch_.remove(condition_);
  }

  Node& loop_;
  Port& condition_;
  Patch& patch_;
  Value* count_;
  // What is left of the first condition, and of the body's.
  Values to_start_;
  Values to_go_on_;
  std::vector<Countdown> countdowns_;
};

//   Loop() { while 0 < n; iteration -> i; next go = i + 1 < n }   =>   Loop(n) { }
Outcome recover_count(Node& loop, Patch& patch) {
  Port* condition = loop.port(Role::Condition);
  return condition ? CountRecovery(*condition, patch).run() : declined();
}

// Without its count, a loop with slices is what ONNX calls a Scan, which runs faster.
Outcome drop_redundant_count(Node& loop, Patch& patch) {
  const Port* slice = loop.port(Role::Slice);
  const auto axis = slice && loop.operand(0) ? normalized_axis(*slice) : std::nullopt;
  if (!axis) return declined();
  const Dim length = (*slice->input()->shape())[*axis];
  if (!provably_less_equal(length, known_dim(loop.operand(0)))) return declined("the count may end the loop first");
  if (patch.target().quirks.sliced_loop_needs_a_trip && length.range().min < 1) {
    return declined("the slices may be empty, and the runtime survives that only with a count");
  }
  for (const Port* port : loop.ports()) {
    const Role role = port->role();
    const bool is_steady = !has_result(role) || has_steady_shape(*port->result(), loop);
    if (role == Role::Iteration || role == Role::Condition || !is_steady ||
        (role == Role::Carry && port->result()->shape() != port->input()->shape())) {
      return declined("the loop needs more than slices and states of one shape");
    }
  }
  patch.set(*loop.inputs()[0], nullptr);
  const Objection objection = patch.target().objection(loop);
  return objection ? declined(*objection) : applied();
}

}  // namespace

Pass loop_counts() {
  return {.name = "loop-counts",
          .summary = "Turn conditions that only count into the count, and drop a count that the slices imply",
          .after = {"loop-counters"},
          .rewrites = [](const PassOptions&) {
            return std::vector<Rewrite>{{"recover-count", {"Loop"}, recover_count},
                                        {"drop-redundant-count", {"Loop"}, drop_redundant_count}};
          }};
}

}  // namespace regraft::passes
