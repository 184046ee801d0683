// A loop that raises a number to the power of its trip count can keep a running product instead.
//
//   iteration -> i                     carry 1 -> power
//   invariant b -> base          =>    invariant b -> base
//   power = Pow(base, i)               next power = Mul(power, base)
//
// The rounding error grows with the number of trips, which is why regraft leaves this choice to you.
#include <regraft/plugin.h>

namespace {

using namespace regraft;

bool has_role(const Value& value, Role role) {
  return !value.producer() && value.port() && value.port()->role() == role;
}

struct PowerOfTrip {
  Pattern pattern;
  Var base = pattern.value("base");
  Var trip = pattern.value("trip");
  Var power = pattern.op("Pow", {base, pattern.optional_op("Cast", {trip}, {{"to", pattern.literal(kF32)}})});

  static constexpr auto kF32 = static_cast<int64_t>(ElementType::F32);
};

Outcome carry_power(Node& node, Patch& patch) {
  static const PowerOfTrip wanted;
  const std::optional<Match> match = Matcher(wanted.pattern).match(node);
  if (!match) return declined();
  Value* base = match->value(wanted.base);
  Value* trip = match->value(wanted.trip);
  if (!has_role(*trip, Role::Iteration)) return declined("the exponent is not the trip number");
  if (!base->constant() && !has_role(*base, Role::Invariant)) return declined("the base may change");
  if (node.output()->element_type() != ElementType::F32 || node.output()->rank() != 0) {
    return declined("the power is not an f32 scalar");
  }

  Node& loop = *node.graph().owner();
  const Port& carry = patch.add_port(loop, {Role::Carry}, patch.constant(Tensor::scalar(1.0F)));
  patch.set(*carry.result_uses()[0], patch.add("Mul", {carry.parameter(), base}));
  patch.replace(node.output(), carry.parameter());

  Node* cast = node.operand(1)->producer();
  patch.erase(node);
  if (cast && !cast->is_used()) patch.erase(*cast);
  if (!trip->is_used()) patch.remove(*trip->port());
  return applied();
}

}  // namespace

REGRAFT_PLUGIN(plugin) {
  plugin.add_pass({.name = "running-powers", .summary = "Turn a power of the trip number into a carry"},
                  {{"carry-power", {"Pow"}, carry_power}});
}
