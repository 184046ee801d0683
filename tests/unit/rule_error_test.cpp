#include <random>

#include "rule_support.h"

namespace regraft {
namespace {

using testing::HasSubstr;
using testing::StartsWith;

std::string error_in(std::string_view text) {
  return error_of([&] { parse_rules(text, "f"); });
}

TEST(RuleError, GivesThePlaceAndWhatWasExpected) {
  const std::pair<std::string_view, std::string> cases[] = {
      {"y = Transpos(x)", "f:2:5: unknown op 'Transpos'; did you mean 'Transpose'"},
      {"y = Transpose(x, prem=p)", "f:2:18: Transpose has no attribute 'prem'; did you mean 'perm'?"},
      {"y = Transpose(x, perm=1)", "f:2:23: expected a list of integers for perm, found 1"},
      {"y = Add(x)", "f:2:5: expected 2 operands for Add, found 1"},
      {"y, z = Relu(x)", "f:2:8: expected 1 output for Relu, found 2"},
      {"y = Relu(x", "f:2:11: expected ',' or ')', found the end of the text"},
      {"y = x", "f:2:5: expected an op or a constant, found 'x'"},
      {"y = Relu(y)", "f:2:1: 'y' is defined twice\nf:2:10: note: it first appears here"},
      {"y = Softmax(x, axis=x)",
       "f:2:21: 'x' is used here as an attribute (an integer)\nf:2:13: note: and here as a value"},
      {"c = f32{1} y = Relu(x)", "f:2:1: no op of the pattern reads 'c'"},
      {"Loop(n) { Relu(n) }", "f:2:16: 'n' belongs to another graph"},
      {"ys = Loop(n) { Relu(x) }", "f:2:1: no port gives 'ys'"},
      {"Loop(n) { slice a -> x next x = x }", "f:2:29: 'x' is not a carry or a condition"},
      {"y = Relu(x) where rnak(x) == 2", "f:2:19: unknown function 'rnak'; did you mean 'rank'"},
      {"y = Relu(x) where rank(x, x) == 2", "f:2:19: expected 1 argument for rank, found 2"},
      {"y = Relu(x) where rank(x)", "f:2:19: expected a condition, but rank(x) is an integer"},
      {"y = Relu(x) where one_use(2)", "f:2:27: expected a value for one_use, but 2 is an integer"},
      {"y = Relu(x) where x == 1", "f:2:21: '==' does not apply to a value (x) and an integer (1)"},
      {"y = Relu(x) where rank(x) = 2", "f:2:19: expected a condition"},
      {"y = Relu(x) replace y = z", "f:2:25: 'z' is not bound by the pattern"},
      {"y = Relu(x) replace z = x", "f:2:21: this replaces nothing"},
      {"y = Relu(x) replace y = y", "f:2:21: this replaces 'y' with itself"},
      {"y = Relu(x) replace x = y", "f:2:21: 'x' cannot be replaced: it is an input of the pattern"},
      {"y = Relu(x) replace y = x y = x", "f:2:27: 'y' is defined twice"},
      {"y = Relu(x) replace t = Neg(x) y = x", "f:2:21: 't' is never used"},
      {"y = Relu(x) replace y = Max(x, 0)", "f:2:32: expected a value, but 0 is an integer; give it a type"},
      {"y = Relu(x) replace y = Cast(x)", "f:2:25: Cast needs the attribute 'to'"},
      {"y = Relu(x) replace y = Cast(x, to=[1])", "f:2:36: expected an integer for to, but [1] is a list of integers"},
      {"y = Relu(x) replace stack x -> y", "f:2:32: a new port needs one Loop in the pattern"},
  };
  for (const auto& [text, message] : cases) EXPECT_THAT(error_in(str("rule r match\n{}", text)), StartsWith(message));
}

TEST(RuleError, NamesAreUnique) {
  EXPECT_EQ(error_in("rule conv-1x1 match Relu(x)\nrule conv-1x1 match Neg(x)"),
            "f:2:6: the rule 'conv-1x1' is defined twice\nf:1:6: note: it is first defined here");
}

TEST(RuleError, ARewriteNeedsAReplacement) {
  EXPECT_THAT(error_of([] { rewrites_of("rule look match Relu(x)"); }), HasSubstr("'look' has no 'replace'"));
}

TEST(RuleError, AbsurdSizesAreErrors) {
  const auto repeated = [](std::string_view text) { return join(Strings(5000, std::string(text)), ""); };
  EXPECT_THAT(error_in("rule r match " + repeated("Neg(")), HasSubstr("nested too deeply"));
  EXPECT_THAT(error_in("rule r match " + repeated("Loop() {")), HasSubstr("nested too deeply"));
  EXPECT_THAT(error_in("rule r match " + repeated("Neg(x) ")), HasSubstr("at most 2000 parts"));
  EXPECT_THAT(error_in("rule r match Neg(x) where " + repeated("not ")), HasSubstr("nested too deeply"));
  EXPECT_THAT(error_in("rule r match Neg(x) where " + repeated("1 + ")), HasSubstr("nested too deeply"));
}

TEST(RuleError, AnyTypoGivesARuleOrAPlacedError) {
  const std::string text = R"(rule a match ys = Loop(n?) { carry c -> h slice xs -> x, axis=a, reverse invariant w -> w
    u = MatMul(x: f32[k,?], w) | Neg?(h) next h = u -> e stack u -> ys } y = {f: Relu | Neg}(ys)
    where k > 1 and not shape(w)[0] == 2, present(n) replace slice MatMul(xs, w) -> u, axis=a  stack {f}(u) -> y
    rule b match y = If(p) { invariant v -> v then { return Sum(v, r..., **o) } else { return _ } }
    replace t = Concat(v, [1, rank(v)], axis=-1) y = Mul(t, constant(v, 0.5)))";
  ASSERT_EQ(error_in(text), "no error");
  std::mt19937 random(text.size());
  for (int trial = 0; trial < 5000; ++trial) {
    std::string typo = text;
    const std::string pasted = text.substr(random() % text.size(), random() % 6);
    const size_t at = random() % text.size();
    typo.replace(at, random() % 6, pasted);
    const std::string message = error_in(typo);
    ASSERT_TRUE(message == "no error" || message.starts_with("f:")) << message << "\n" << typo;
  }
}

}  // namespace
}  // namespace regraft
