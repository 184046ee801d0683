// A carry that only accumulates a slice is a reduction, or a cumulative sum if the body reads it as well.
//
//   Loop { carry s0 -> s; slice xs -> x; next s = Add(s, x) -> total }   =>   total = Add(s0, ReduceSum(xs))
#include <algorithm>

#include "regraft/core/control_flow.h"
#include "regraft/core/error.h"
#include "regraft/core/op.h"
#include "regraft/passes/batching/moves.h"
#include "regraft/passes/batching/outside.h"
#include "regraft/passes/batching/trips.h"
#include "regraft/passes/building.h"

namespace regraft::passes {
namespace {

struct Accumulation {
  std::string_view op;
  std::string_view reduction;
  // Empty if there is none.
  std::string_view cumulative;
};

constexpr Accumulation kAccumulations[] = {{"Add", "ReduceSum", "CumSum"},
                                           {"Sub", "ReduceSum", "CumSum"},
                                           {"Mul", "ReduceProd", "CumProd"},
                                           {"Max", "ReduceMax", ""},
                                           {"Min", "ReduceMin", ""}};

class Accumulator {
 public:
  Accumulator(Port& carry, const Accumulation& kind, size_t term_index, Patch& patch, bool runs)
      : carry_(carry),
        update_(*carry.result()->producer()),
        kind_(kind),
        patch_(patch),
        outside_(carry.node(), patch, runs),
        build_(outside_.builder()),
        terms_(outside_.steps_of(update_.operand(term_index))) {}

  void move_out() {
    const ElementType type = carry_.input()->element_type();
    require(!is_float(type) || bit_width(type) >= 32, "its floats are too narrow to be added in another way");
    const bool is_read = !carry_.parameter()->has_one_use() || !carry_.result()->has_one_use();
    // Runtimes reduce integers through doubles.
    const bool reduces_exactly = is_float(type) || kind_.cumulative.empty();
    Value* total = !is_read && reduces_exactly ? reduce() : accumulate();
    patch_.replace(carry_.output(), total);
    patch_.remove(carry_);
  }

 private:
  Value* over_time(Name op, Value* value) const {
    return build_.add(op, {value, patch_.list({*terms_.axis})}, {{"keepdims", int64_t{0}}});
  }

  // The initial value, and then each term, along the time axis.
  Value* with_initial(Value* terms) const {
    const auto& shape = carry_.input()->shape();
    require(shape && shape == update_.operand(0)->shape() && shape == update_.operand(1)->shape(),
            "its terms do not have the state's shape");
    Values parts{build_.unsqueezed({carry_.input()}, *terms_.axis).value, terms};
    if (terms_.reverse) std::swap(parts[0], parts[1]);
    return build_.add("Concat", parts, {{"axis", *terms_.axis}});
  }

  Value* reduce() const {
    if (kind_.reduction == "ReduceSum") {
      require(build_.has_steps() || carry_.input()->shape() == carry_.result()->shape(),
              "the first trip may change its shape, and the loop may not run");
      require(build_.has_steps() || (carry_.input()->shape() && !can_fail(update_)), "it may fail");
      return build_.add(update_.op(), {carry_.input(), over_time(kind_.reduction, terms_.value)});
    }
    Value* all = with_initial(terms_.value);
    Value* total = over_time(kind_.reduction, all);
    if (!kind_.cumulative.empty() || !is_float(all->element_type())) return total;
    // Max and Min keep a NaN, and their reductions may not. A sum of magnitudes is NaN just if a term is.
    Value* magnitude = over_time("ReduceL1", all);
    return build_.add("Where", {build_.add("IsNaN", {magnitude}), magnitude, total});
  }

  // Every state, from the initial one to the final one, added up in the loop's own order.
  Value* accumulate() {
    require(!kind_.cumulative.empty(), "no op gives every running {}", kind_.op);
    const int64_t axis = *terms_.axis;
    Value* terms = update_.is("Sub") ? build_.add("Neg", {terms_.value}) : terms_.value;
    Value* states = build_.add(kind_.cumulative, {with_initial(terms), scalar(patch_, axis)},
                               {{"reverse", int64_t{terms_.reverse}}});
    const auto show = [&](Value* value, bool drops_first) {
      const Values bounds{patch_.list({drops_first ? 1 : 0}), patch_.list({drops_first ? Interval().max : -1})};
      Value* part = build_.add("Slice", {states, bounds[0], bounds[1], patch_.list({axis})});
      patch_.replace(value, outside_.inside({part, axis, terms_.reverse}));
    };
    show(carry_.result(), !terms_.reverse);
    show(carry_.parameter(), terms_.reverse);
    return pick(patch_, states, axis, scalar(patch_, terms_.reverse ? 0 : -1));
  }

  Port& carry_;
  const Node& update_;
  const Accumulation& kind_;
  Patch& patch_;
  Outside outside_;
  const StepBuilder& build_;
  Steps terms_;
};

bool is_slice(const Value& value) {
  return !value.producer() && value.port()->role() == Role::Slice && normalized_axis(*value.port());
}

}  // namespace

Outcome accumulate_outside(Node& loop, Patch& patch, bool runs) {
  Outcome outcome = declined();
  for (Port* carry : loop.ports(Role::Carry)) {
    const Node* update = carry->result()->producer();
    if (!update || update->operand_count() != 2) continue;
    const auto* kind = std::ranges::find(kAccumulations, update->op().text(), &Accumulation::op);
    const size_t term = update->operand(0) == carry->parameter() || update->is("Sub") ? 1 : 0;
    if (kind == std::end(kAccumulations) || update->operand(1 - term) != carry->parameter()) continue;
    if (!is_slice(*update->operand(term))) continue;
    if (!always_continues(loop)) return declined("the loop may stop early");
    try {
      trim_slices(loop, patch);
      Accumulator(*carry, *kind, term, patch, runs).move_out();
      return applied();
    } catch (const Error& error) {
      outcome = declined(str("{} stays: {}", describe(*update), error.what()));
      patch.roll_back();
    }
  }
  return outcome;
}

}  // namespace regraft::passes
