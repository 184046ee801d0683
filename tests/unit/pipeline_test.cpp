// The registry of passes, and pipeline files.
#include "regraft/passes/pipeline.h"

#include "support.h"

namespace regraft {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

std::string order_of(const std::vector<Pass>& passes) {
  Registry registry;
  for (const Pass& pass : passes) registry.add(pass);
  return join(registry.ordered(), " ", [](const Pass* pass) { return pass->name; });
}

TEST(Registry, PassesKeepTheirOrderUnlessTheyAskForAnother) {
  EXPECT_EQ(order_of({{.name = "b"}, {.name = "a"}}), "b a");
  EXPECT_EQ(order_of({{.name = "a", .after = {"c"}}, {.name = "b"}, {.name = "c"}, {.name = "d", .before = {"c"}}}),
            "d c a b");
}

TEST(Registry, ACycleIsSpeltOut) {
  const std::vector<Pass> passes{
      {.name = "x", .after = {"a"}}, {.name = "a", .after = {"b"}, .before = {"b"}}, {.name = "b"}};
  EXPECT_EQ(error_of([&] { order_of(passes); }), "the passes cannot be ordered: a must run after b must run after a");
}

TEST(Registry, NamesMustBeKnownAndUnique) {
  EXPECT_THAT(error_of([] { order_of({{.name = "fold"}, {.name = "b", .before = {"flod"}}}); }),
              HasSubstr("unknown pass 'flod'; did you mean 'fold'?"));
  EXPECT_THROW(order_of({{.name = "a"}, {.name = "a"}}), UsageError);
}

TEST(Pipeline, ReadsEverySetting) {
  const Pipeline pipeline = parse_pipeline(R"({
      "version": 1, // A comment.
      "stages": ["a", {"passes": ["b", "c"], "repeat": false}],
      "skip": ["d"], "forbid": ["Gemm"], "plugins": ["my.rules"], "fold_limit": 64})",
                                           "folder/p.json");
  ASSERT_EQ(pipeline.stages.size(), 2U);
  EXPECT_TRUE(pipeline.stages[0].repeat && !pipeline.stages[1].repeat);
  EXPECT_THAT(pipeline.stages[1].names, ElementsAre("b", "c"));
  EXPECT_THAT(pipeline.skip, ElementsAre("d"));
  EXPECT_THAT(pipeline.forbidden_ops, ElementsAre("Gemm"));
  EXPECT_THAT(pipeline.plugins, ElementsAre("folder/my.rules"));
  EXPECT_EQ(pipeline.options.fold_limit, 64U);
  EXPECT_THAT(parse_pipeline("{}", "p.json").stages.at(0).names, ElementsAre("default"));
}

TEST(Pipeline, ErrorsNameTheFileAndTheEntry) {
  const std::vector<std::pair<const char*, const char*>> cases{
      {"{", "parse error at line 1"},
      {"[]", "expected an object"},
      {R"({"stage": []})", "unknown key 'stage'; did you mean 'stages'?"},
      {R"({"version": 2})", "'version' must be 1"},
      {R"({"stages": "a"})", "'stages' must be a list"},
      {R"({"stages": [{}]})", "a stage needs 'passes'"},
      {R"({"stages": [{"passes": [], "repeat": 1}]})", "'repeat' must be true or false"},
      {R"({"skip": [1]})", "'skip' must be a list of strings"},
      {R"({"fold_limit": -1})", "'fold_limit' must be a whole number"},
  };
  for (const auto& [json, message] : cases) {
    EXPECT_THAT(error_of([&] { parse_pipeline(json, "p.json"); }), HasSubstr(str("p.json: {}", message)));
  }
}

}  // namespace
}  // namespace regraft
