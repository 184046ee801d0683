// The graph, its verifier and patches.
#include "regraft/core/patch.h"

#include "regraft/core/verify.h"
#include "support.h"

namespace regraft {
namespace {

using testing::HasSubstr;
using testing::Not;

class Patching : public testing::Test {
 protected:
  Value* value(std::string_view name) const { return value_named(model_, name); }
  Node& node(std::string_view name) const { return *value(name)->producer(); }
  std::string text() const {
    verify(*model_.graph);
    return print_model(model_, {.types = true});
  }
  std::string verify_error() const {
    return error_of([&] { verify(*model_.graph); });
  }

  void expect_refusal(std::string_view reason) {
    EXPECT_THAT(patch_.commit().error_or("committed"), HasSubstr(reason));
    EXPECT_EQ(text(), original_);
  }

  Model model_ = parse_model(R"(
    graph(x: f32[N], n: i64, p: bool) {
      a = Neg(x)
      b = Exp(a)
      k = f32{2}
      c = Mul(x, k)
      d = Abs(c)
      y, ys = Loop(n) {
        carry b -> s
        invariant p -> q
        t = If(q) { invariant s -> u  then { inner = Sin(u)  return inner } else { return u } }
        next s = t -> y
        stack t -> ys
      }
      return y, d
    })");
  std::string original_ = text();
  Target target_;
  Patch patch_{node("b"), target_};
};

TEST_F(Patching, RollingBackRestoresTheExactText) {
  patch_.replace(value("a"), patch_.add("Add", {value("d"), patch_.constant(Tensor::scalar(1.0F))}));
  patch_.replace(value("inner"), patch_.add("Mul", {value("inner"), value("x")}));
  patch_.add_port(node("y"), {Role::Stack, 1}, nullptr, {value("s")});
  patch_.remove(*value("ys")->port());
  patch_.erase(node("a"));
  EXPECT_NE(text(), original_);
  patch_.roll_back();
  EXPECT_EQ(text(), original_);
}

TEST_F(Patching, APatchThatIsDroppedRollsBack) {
  Patch(node("d"), target_).replace(value("d"), value("x"));
  EXPECT_EQ(text(), original_);
}

TEST_F(Patching, CommitErasesWhatLostItsLastUse) {
  patch_.replace(value("d"), value("x"));
  ASSERT_TRUE(patch_.commit());
  EXPECT_THAT(text(), AllOf(Not(HasSubstr("Abs")), Not(HasSubstr("Mul")), Not(HasSubstr("{2}")), HasSubstr("x as d")));
}

TEST_F(Patching, APatchThatNothingReadsIsIdle) {
  patch_.add("Neg", {value("x")});
  EXPECT_TRUE(patch_.commit().value().is_idle);
  EXPECT_EQ(text(), original_);
}

TEST_F(Patching, LaterProducersMoveAheadOfTheirNewUser) {
  patch_.replace(value("a"), value("d"));
  ASSERT_TRUE(patch_.commit());
  EXPECT_THAT(text(), HasSubstr("Exp(d)"));
  EXPECT_LT(node("d").position(), node("b").position());
}

TEST_F(Patching, ImportCrossesTwoLevelsOnce) {
  Graph& branch = value("inner")->graph();
  Value* imported = patch_.import(branch, value("d"));
  EXPECT_EQ(patch_.import(branch, value("d")), imported);
  EXPECT_TRUE(patch_.import(branch, value("k"))->produced_by("Constant"));
  patch_.replace(value("inner"), imported);
  ASSERT_TRUE(patch_.commit());
  EXPECT_EQ(verify_error(), "no error");
  EXPECT_EQ(imported->port()->input()->port()->input(), value("d"));
  EXPECT_EQ(spell(imported->type()), "f32[N]");
  EXPECT_EQ(node("y").ports(Role::Invariant).size(), 2U);
}

TEST_F(Patching, RefusesACycle) {
  patch_.replace(value("a"), value("y"));
  expect_refusal("would depend on itself");
}

TEST_F(Patching, RefusesACycleThroughAnImport) {
  patch_.replace(value("inner"), value("y"));
  expect_refusal("would depend on itself");
}

TEST_F(Patching, RefusesAnotherType) {
  patch_.replace(value("a"), value("n"));
  expect_refusal("i64 cannot stand for f32[N]");
}

TEST_F(Patching, RefusesAValueOfABody) {
  patch_.replace(value("d"), value("s"));
  expect_refusal("'s' is not visible");
}

TEST_F(Patching, RefusesToRemoveWhatIsInUse) {
  patch_.erase(node("a"));
  expect_refusal("is still in use");
  patch_.remove(*value("s")->port());
  expect_refusal("a removed carry port is still in use");
}

TEST_F(Patching, RefusesAMalformedOrForbiddenNode) {
  patch_.replace(value("a"), patch_.add("Add", {value("x")}));
  expect_refusal("the new Add is malformed");
  target_.forbidden_ops = {"Cos"};
  patch_.replace(value("a"), patch_.add("Cos", {value("x")}));
  expect_refusal("Cos");
}

TEST_F(Patching, RefusesAPortWithNoResult) {
  patch_.add_port(node("y"), {Role::Stack}, nullptr);
  expect_refusal("has no result");
}

TEST_F(Patching, PositionsKeepGrowingUnderManyInsertions) {
  for (int k = 0; k < 300; ++k) model_.graph->add_node("Neg", {value("x")}, {}, 1, &node("b"));
  EXPECT_EQ(verify_error(), "no error");
  EXPECT_EQ(value("x")->uses().size(), 302U);
}

TEST_F(Patching, VerifyFindsAUseBeforeItsDefinition) {
  node("b").inputs()[0]->set(value("d"));
  EXPECT_EQ(verify_error(), "Exp 'b': 'd' is not defined before this point in the same graph");
}

TEST_F(Patching, VerifyFindsAnOpenBody) {
  node("inner").inputs()[0]->set(value("x"));
  EXPECT_THAT(verify_error(), HasSubstr("Loop 'y': If 't': Sin 'inner': 'x' is not defined"));
}

TEST_F(Patching, VerifyFindsAPortOfTheWrongKind) {
  node("t").add_port({Role::Slice}, value("s"));
  EXPECT_THAT(verify_error(), HasSubstr("it cannot have a slice port"));
}

}  // namespace
}  // namespace regraft
