#include <map>
#include <random>
#include <set>
#include <thread>

#include "regraft/core/clone.h"
#include "regraft/core/conditional/choice.h"
#include "regraft/core/conditional/listing.h"
#include "regraft/core/conditional/schedule.h"
#include "regraft/core/conditional/tags.h"
#include "regraft/core/op.h"
#include "regraft/passes/manager.h"
#include "support.h"

namespace regraft {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

std::string tag_of(const Model& model, std::string_view name) {
  return spell(Tags(*model.graph).of(*value_named(model, name)->producer()));
}

class Recorder : public Observer {
 public:
  void ran(const Node& node, std::span<const Data> /*inputs*/, std::span<const Data> outputs) override {
    EXPECT_EQ(std::this_thread::get_id(), thread_);
    ++runs[&node];
    for (size_t k = 0; k < outputs.size(); ++k) values[node.output(k)] = outputs[k];
  }

  std::map<const Node*, int> runs;
  std::map<const Value*, Data> values;

 private:
  std::thread::id thread_ = std::this_thread::get_id();
};

std::vector<Tensor> results_of(const Model& model, const std::vector<Data>& arguments, Budget budget = {}) {
  std::vector<Tensor> tensors;
  for (const Data& result : evaluate(*model.graph, arguments, budget)) tensors.push_back(std::get<Tensor>(result));
  return tensors;
}

Tensor filled(const Ints& shape, double first) {
  std::vector<double> values(element_count(shape));
  for (size_t k = 0; k < values.size(); ++k) values[k] = first + static_cast<double>(k % 7) / 8;
  return Tensor::from_doubles(ElementType::F32, shape, values);
}

TEST(Select, TakesOneAlternativeOfAnyShape) {
  const Model model = parse_model("graph(i: i32[1], a: f32[2,3], b: f32[2,5]) { return Select(i, a, b) as y }");
  EXPECT_EQ(model.graph->outputs()[0].value()->shape()->front(), Dim(2));
  const auto run = [&](int32_t index, Order order) {
    return results_of(model, {Tensor::of<int32_t>({1}, {index}), filled({2, 3}, 0), filled({2, 5}, 1)},
                      {.order = order});
  };
  for (const Order order : {Order::Eager, Order::Lazy}) {
    EXPECT_EQ(run(1, order)[0], filled({2, 5}, 1));
    EXPECT_THAT(error_of([&] { run(2, order); }), HasSubstr("index 2 is out of range for 2 alternatives"));
    EXPECT_THAT(error_of([&] { run(-1, order); }), HasSubstr("index -1 is out of range"));
  }
}

TEST(Select, CannotFailOnlyWhereItsIndexIsBounded) {
  const auto may_fail = [](std::string_view index) {
    const Model model = parse_model(
        str("graph(i: i64, u: u64, p: bool, s: f32[3], x: f32[2]) {{ y = Select({}, x, x, x)\n return y }}", index));
    return can_fail(*value_named(model, "y")->producer());
  };
  for (const char* index : {"p", "Mod(i, i64{3})", "Mod(u, u64{3}, fmod=1)", "ArgMax(s)", "Cast(ArgMin(s), to=u8)",
                            "Gather([2, 0], i)", "Where(p, i64{2}, i64{0})"}) {
    EXPECT_FALSE(may_fail(index)) << index;
  }
  for (const char* index : {"i", "u", "Mod(i, i64{4})", "Mod(i, i64{3}, fmod=1)", "Mod(i, i64{-3})",
                            "Gather([3, 0], i)", "Where(p, i, i64{0})", "Cast(i, to=u8)"}) {
    EXPECT_TRUE(may_fail(index)) << index;
  }
}

TEST(CryptoHash, IsSha256InLittleEndianWords) {
  const Model model = parse_model("graph(x: u8[N]) { return CryptoHash(x) as y }");
  const auto first_word = [&](const std::vector<uint8_t>& bytes) {
    const Tensor digest = results_of(model, {Tensor::of({std::ssize(bytes)}, bytes)})[0];
    EXPECT_THAT(digest.shape(), ElementsAre(4));
    return static_cast<uint64_t>(digest.to_ints()[0]);
  };
  EXPECT_EQ(first_word({'a', 'b', 'c'}), std::byteswap(0xba7816bf8f01cfeaU));
  EXPECT_EQ(first_word({}), std::byteswap(0xe3b0c44298fc1c14U));
}

TEST(Tags, FollowNestedSharedAndRepeatedChoices) {
  const Model model = parse_model(R"(graph(i: i64, c: bool, x: f32[2]) {
    all = Abs(x)
    pair = Neg(all)
    ends = Exp(x)
    a = Add(pair, ends)
    inner = Sin(pair)
    across = Cos(x)
    b = Where(c, inner, across)
    dead = Tan(x)
    again = Select(i, dead, dead, ends)
    y = Select(i, a, b, Add(again, all))
    second = Sqrt(x)
    z = Select(i, across, second, second)
    return y, z
  })");
  EXPECT_EQ(tag_of(model, "y"), "always");
  EXPECT_EQ(tag_of(model, "inner"), "i == 1 and c");
  EXPECT_EQ(tag_of(model, "pair"), "i == 0 or i == 1 and c");
  EXPECT_EQ(tag_of(model, "ends"), "i == 0 or i == 2");
  EXPECT_EQ(tag_of(model, "across"), "i == 1 and not c or i == 0");
  EXPECT_EQ(tag_of(model, "second"), "i in 1..2");
  EXPECT_EQ(tag_of(model, "dead"), "never");
}

TEST(Tags, LeaveOutWhatMustRunAnyway) {
  const Model model = parse_model(R"(graph(c: bool, mask: bool[N], x: f32[N], one: f32[1]) {
    both = Abs(x)
    below = Neg(x)
    noise = RandomNormalLike(below)
    y = Where(c, Add(both, noise), both)
    masked = Sin(x)
    wide = Cos(x)
    return y, Where(mask, masked, x) as z, Where(c, wide, one) as w
  })");
  for (const char* name : {"both", "below", "noise", "masked", "wide"})
    EXPECT_EQ(tag_of(model, name), "always") << name;
}

TEST(Tags, StayBoundedOnADeepChain) {
  constexpr int kDepth = 20'000;
  std::string text = "graph(i: i64, x: f32[2]) {\n shared = Abs(x)\n y0 = Neg(x)\n";
  for (int k = 1; k <= kDepth; ++k) text += str("y{0} = Where(Equal(i, i64{{{0}}}), Sin(shared), y{1})\n", k, k - 1);
  const Model model = parse_model(text + str("return y{} }}", kDepth));
  const Tags tags(*model.graph);
  EXPECT_EQ(tags.of(*value_named(model, "y0")->producer()).terms.at(0).size(), Tag::kMaxConditions);
  EXPECT_LE(tags.of(*value_named(model, "shared")->producer()).terms.size(), Tag::kMaxTerms);
  const std::vector<Data> arguments{Tensor::scalar<int64_t>(3), filled({2}, 0)};
  EXPECT_EQ(results_of(model, arguments, {.order = Order::Lazy}), results_of(model, arguments));
}

TEST(Schedule, ListsBodiesUnderTheirNodes) {
  const Model model = parse_model(R"(graph(n: i64, x: f32[2]) {
    y = Loop(n) {
      iteration -> t
      carry x -> h
      a = Sin(h)
      b = Cos(h)
      k = Mod(t, i64{2})
      g = Select(k, a, b)
      next h = g -> y
    }
    return y
  })");
  EXPECT_EQ(print_schedule(model, Order::Eager), R"(stage 1
  y = Loop(n, x)
    body
      stage 1
        a = Sin(h)
        b = Cos(h)
        k = Mod(t, i64{2})
      stage 2
        g = Select(k, a, b)
)");
  EXPECT_THAT(print_schedule(model, Order::Lazy), HasSubstr(R"(
      always
        k = Mod(t, i64{2})
      when k == 0
        a = Sin(h)
      when k == 1
        b = Cos(h)
      always
)"));
  Recorder recorder;
  results_of(model, {Tensor::scalar<int64_t>(5), filled({2}, 0)}, {.order = Order::Lazy, .observer = &recorder});
  EXPECT_EQ(recorder.runs[value_named(model, "a")->producer()], 3);
  EXPECT_EQ(recorder.runs[value_named(model, "b")->producer()], 2);
}

TEST(Schedule, OnlyEagerMeetsAFaultInABranchThatIsNotTaken) {
  const Model model = parse_model(R"(graph(c: bool, i: i64, x: f32[2,40000]) {
    return Where(c, Gather(x, i), Gather(x, i64{0})) as y
  })");
  const std::vector<Data> arguments{Tensor::scalar(false), Tensor::scalar<int64_t>(7), filled({2, 40'000}, 0)};
  EXPECT_THAT(error_of([&] { results_of(model, arguments, {.threads = 2}); }), HasSubstr("Gather"));
  EXPECT_EQ(results_of(model, arguments, {.order = Order::Lazy})[0], filled({40'000}, 0));
}

TEST(Schedule, LazyBroadcastsTheAlternativeThatItTakes) {
  const Model model = parse_model("graph(c: bool, x: f32[2,3]) { a = Sin(x)\n return Where(c, a, f32{1}) as y }");
  const std::vector<Data> arguments{Tensor::scalar(false), filled({2, 3}, 0)};
  Recorder recorder;
  EXPECT_EQ(results_of(model, arguments, {.order = Order::Lazy, .observer = &recorder}), results_of(model, arguments));
  EXPECT_FALSE(recorder.runs.contains(value_named(model, "a")->producer()));
}

// Choices of every spelling over shared work, some of them on indices that other choices feed.
std::string random_choices(std::mt19937& random, int64_t size) {
  const auto any = [&](const Strings& names) {
    const size_t reach = random() % 2 ? names.size() : std::min<size_t>(3, names.size());
    return names[names.size() - 1 - random() % reach];
  };
  Strings values{"x"};
  Strings indices{"i", "j"};
  Strings conditions{"c", "d"};
  std::string text = str("graph(i: i64, j: i64, c: bool, d: bool, x: f32[{}]) {{\n", size);
  for (int k = 0; k < 24; ++k) {
    const std::string a = any(values);
    const std::string b = any(values);
    const std::string c = any(values);
    const std::string index = any(indices);
    const std::string condition = any(conditions);
    const Strings spellings{
        str("ArgMax(Slice({}, [0], [3]), keepdims=0)", a),
        str("Equal({}, i64{{{}}})", index, k % 3),
        str("Neg({})", a),
        str("Abs({})", a),
        str("Max({}, {})", a, b),
        str("Sub({}, {})", a, b),
        str("Sub({}, f32{{{}}})", a, k),
        str("Where({}, {}, {})", condition, a, b),
        str("Where({}, Floor({}), Ceil({}))", condition, a, b),
        str("Select({}, {}, Floor({}), {})", index, a, b, c),
        str("Gather(Concat(Unsqueeze({}, [0]), Unsqueeze(Ceil({}), [0]), Unsqueeze({}, [0]), axis=0), {})", a, b, c,
            index)};
    const size_t kind = random() % spellings.size();
    text += str("v{} = {}\n", k, spellings[kind]);
    (kind == 0 ? indices : kind == 1 ? conditions : values).push_back(str("v{}", k));
  }
  return text + str("return Identity({}) as y, Identity({}) as z }}", values.back(), any(values));
}

std::vector<Data> random_arguments(std::mt19937& random, int64_t size) {
  return {Tensor::scalar<int64_t>(random() % 3), Tensor::scalar<int64_t>(random() % 3),
          Tensor::scalar(random() % 2 == 0), Tensor::scalar(random() % 2 == 0), filled({size}, -0.3)};
}

void run_passes(Model& model, const Strings& names, const Strings& forbidden = {}) {
  Target target;
  PassManager(Pipeline{.stages = {{names}}, .forbidden_ops = forbidden})
      .run(*model.graph, target, {.verify_each = true});
}

// What the results need, given every value of an eager run.
std::set<const Node*> needed_nodes(const Graph& graph, const std::map<const Value*, Data>& values) {
  std::set<const Node*> needed;
  for (const Use* result : graph.results()) needed.insert(result->value()->producer());
  for (const Node* node = graph.nodes().last(); node; node = node->previous()) {
    if (!needed.contains(node)) continue;
    const size_t taken = is_choice(*node) ? taken_operand(*node, values.at(node->operand(0))) : 0;
    for (size_t k = 0; k < node->operand_count(); ++k) {
      if (taken == 0 || k == 0 || k == taken) needed.insert(node->operand(k)->producer());
    }
  }
  needed.erase(nullptr);
  return needed;
}

bool holds(const Tag& tag, const std::map<const Value*, Data>& values) {
  return std::ranges::any_of(tag.terms, [&](const Tag::Term& term) {
    return std::ranges::all_of(term, [&](const Condition& one) {
      return Interval{one.first, one.last}.contains(std::get<Tensor>(values.at(one.index)).to_ints()[0]);
    });
  });
}

void expect_in_dependency_order(const Graph& graph, const std::vector<NodeList>& stages) {
  std::set<const Node*> done{nullptr};
  for (const NodeList& stage : stages) {
    for (const Node* node : stage) {
      for (const Value* operand : node->operands()) EXPECT_TRUE(done.contains(operand->producer()));
    }
    done.insert_range(stage);
  }
  EXPECT_EQ(done.size(), graph.nodes().size() + 1);
}

TEST(RandomChoices, LazyRunsJustWhatIsNeededAndTagsAgree) {
  int skipped = 0;
  int ruled_out = 0;
  for (unsigned seed = 0; seed < 200; ++seed) {
    std::mt19937 random(seed);
    const std::string text = random_choices(random, 4);
    SCOPED_TRACE(text);
    Model model = parse_model(text);
    run_passes(model, {"dead-code"});
    const Graph& graph = *model.graph;
    expect_in_dependency_order(graph, eager_stages(graph));
    std::vector<NodeList> one_by_one;
    for (const Node* node : lazy_order(graph)) one_by_one.push_back({node});
    expect_in_dependency_order(graph, one_by_one);
    const Tags tags(graph);
    for (int round = 0; round < 6; ++round) {
      const std::vector<Data> arguments = random_arguments(random, 4);
      Recorder eager;
      Recorder lazy;
      for (size_t k = 0; k < arguments.size(); ++k) eager.values[graph.parameters()[k]] = arguments[k];
      ASSERT_EQ(results_of(model, arguments, {.order = Order::Lazy, .observer = &lazy}),
                results_of(model, arguments, {.observer = &eager}));
      const std::set<const Node*> needed = needed_nodes(graph, eager.values);
      for (const Node& node : graph.nodes()) {
        ASSERT_EQ(eager.runs[&node], 1);
        ASSERT_EQ(lazy.runs[&node], needed.contains(&node) ? 1 : 0) << describe(node);
        ASSERT_TRUE(!needed.contains(&node) || holds(tags.of(node), eager.values)) << describe(node);
        skipped += !needed.contains(&node);
        ruled_out += !holds(tags.of(node), eager.values);
      }
    }
  }
  EXPECT_GT(skipped, 1000);
  EXPECT_GT(ruled_out, skipped * 0.98);
}

TEST(RandomChoices, ThreadsAndRewritesKeepTheResults) {
  // Large enough for a thread, and for two nodes to be worth an If.
  constexpr int64_t kSize = 1 << 15;
  int branches = 0;
  for (unsigned seed = 0; seed < 25; ++seed) {
    std::mt19937 random(seed);
    const std::string text = random_choices(random, kSize);
    SCOPED_TRACE(text);
    Model model = parse_model(text);
    run_passes(model, {"dead-code"});
    std::vector<Model> rewritten(3);
    for (Model& copy : rewritten) copy = clone(model);
    run_passes(rewritten[0], {"costly-branches"});
    run_passes(rewritten[1], {"raise-selects"});
    run_passes(rewritten[2], {"raise-selects"});
    run_passes(rewritten[2], {}, {"Select"});
    for_each_node(*rewritten[0].graph, [&](const Node& node) { branches += node.is("If"); });
    for (int round = 0; round < 3; ++round) {
      const std::vector<Data> arguments = random_arguments(random, kSize);
      const std::vector<Tensor> expected = results_of(model, arguments);
      Recorder recorder;
      ASSERT_EQ(results_of(model, arguments, {.threads = 3, .observer = &recorder}), expected);
      ASSERT_EQ(recorder.runs.size(), model.graph->nodes().size());
      for (const Model& other : rewritten) {
        ASSERT_EQ(results_of(other, arguments, {.threads = 2}), expected) << print_model(other);
      }
    }
  }
  EXPECT_GT(branches, 15);
}

}  // namespace
}  // namespace regraft
