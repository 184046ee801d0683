#include "regraft/core/dim.h"

#include <algorithm>
#include <array>
#include <random>

#include "support.h"

namespace regraft {
namespace {

using Wide = __int128;
constexpr int64_t kMax = std::numeric_limits<int64_t>::max();
constexpr int64_t kMin = std::numeric_limits<int64_t>::min();

// Two sizes, a trip number and any integer.
const std::array<Symbol, 4> kSymbols{Symbol{.serial = 1}, Symbol{.serial = 2}, Symbol{.serial = 3, .range = {1, 3}},
                                     Symbol{.serial = 4, .slot = -1, .range = {}}};

std::vector<std::array<int64_t, 4>> all_assignments() {
  std::vector<std::array<int64_t, 4>> all;
  for (const int64_t a : {0, 1, 2, 7}) {
    for (const int64_t b : {0, 1, 3}) {
      for (const int64_t c : {1, 3}) {
        for (const int64_t d : {-5, -1, 0, 2}) all.push_back({a, b, c, d});
      }
    }
  }
  return all;
}

const auto kAssignments = all_assignments();

// Nothing where a model would fail.
using Number = std::optional<int64_t>;

Number floored(int64_t a, int64_t b) { return b == 0 ? Number() : a / b - (a % b != 0 && (a < 0) != (b < 0)); }

struct Operation {
  const char* name;
  Dim (*symbolic)(const Dim&, const Dim&);
  Number (*exact)(int64_t, int64_t);
};

const std::array<Operation, 10> kOperations{{
    {"add", operator+, [](int64_t a, int64_t b) -> Number { return a + b; }},
    {"sub", operator-, [](int64_t a, int64_t b) -> Number { return a - b; }},
    {"mul", operator*, [](int64_t a, int64_t b) -> Number { return a * b; }},
    {"floor_div", floor_div, floored},
    {"ceil_div", ceil_div, [](int64_t a, int64_t b) { return floored(-a, b).transform(std::negate()); }},
    {"mod", floor_mod, [](int64_t a, int64_t b) { return b == 0 ? Number() : a - b * *floored(a, b); }},
    {"min", min, [](int64_t a, int64_t b) -> Number { return std::min(a, b); }},
    {"max", max, [](int64_t a, int64_t b) -> Number { return std::max(a, b); }},
    {"nonzero_or", nonzero_or, [](int64_t a, int64_t b) -> Number { return a != 0 ? a : b; }},
    {"broadcast", broadcast,
     [](int64_t a, int64_t b) {
       return a < 0 || b < 0 || (a != b && a != 1 && b != 1) ? Number() : Number(a == 1 ? b : a);
     }},
}};

// An expression, with its value under each assignment.
struct Sample {
  std::string text;
  Dim dim;
  std::vector<Number> values;
};

Sample random_sample(std::mt19937& random, int depth) {
  if (depth == 0 || random() % 5 == 0) {
    const size_t symbol = random() % 7;
    const int64_t constant = static_cast<int64_t>(random() % 9) - 3;
    const Dim dim = symbol < kSymbols.size() ? Dim(kSymbols[symbol]) : Dim(constant);
    Sample leaf{dim.to_string(), dim};
    for (const auto& given : kAssignments) leaf.values.emplace_back(symbol < given.size() ? given[symbol] : constant);
    return leaf;
  }
  const Operation& operation = kOperations[random() % kOperations.size()];
  const Sample a = random_sample(random, depth - 1);
  const Sample b = random_sample(random, depth - 1);
  Sample made{str("{}({}, {})", operation.name, a.text, b.text), operation.symbolic(a.dim, b.dim)};
  for (size_t k = 0; k < kAssignments.size(); ++k) {
    made.values.push_back(a.values[k] && b.values[k] ? operation.exact(*a.values[k], *b.values[k]) : Number());
  }
  return made;
}

TEST(Dim, ExpressionsAndRangesAgreeWithIntegers) {
  std::mt19937 random(1);
  for (int round = 0; round < 3000; ++round) {
    const Sample sample = random_sample(random, 3);
    for (size_t k = 0; k < kAssignments.size() && !sample.dim.is_unknown(); ++k) {
      if (!sample.values[k]) continue;
      const Dim value = sample.dim.substitute([&](const Symbol& symbol) { return kAssignments[k][symbol.serial - 1]; });
      ASSERT_TRUE(value == *sample.values[k] && sample.dim.range().contains(*sample.values[k]))
          << sample.text << " became " << sample.dim.to_string() << ", but is " << *sample.values[k] << " at "
          << join(kAssignments[k]);
    }
  }
}

TEST(Dim, WhatIsProvedHoldsForEveryAssignment) {
  std::mt19937 random(2);
  int proofs = 0;
  for (int round = 0; round < 8000; ++round) {
    const Sample a = random_sample(random, 2);
    const Sample b = random_sample(random, 2);
    const std::array claims{a.dim == b.dim, provably_less_equal(a.dim, b.dim), provably_less(a.dim, b.dim),
                            provably_different(a.dim, b.dim)};
    proofs += claims[1];
    for (size_t k = 0; k < kAssignments.size(); ++k) {
      if (!a.values[k] || !b.values[k]) continue;
      const int64_t x = *a.values[k];
      const int64_t y = *b.values[k];
      ASSERT_TRUE((!claims[0] || x == y) && (!claims[1] || x <= y) && (!claims[2] || x < y) && (!claims[3] || x != y))
          << a.text << " against " << b.text << " at " << join(kAssignments[k]);
    }
  }
  EXPECT_GT(proofs, 1000);
}

TEST(Dim, ExtremeConstantsGiveTheRightValueOrUnknown) {
  const std::array<int64_t, 9> edges{kMin, kMin + 1, -2, -1, 0, 1, 2, kMax - 1, kMax};
  for (const int64_t a : edges) {
    for (const int64_t b : edges) {
      const auto check = [&](const Dim& dim, Wide exact) {
        EXPECT_TRUE(dim.is_unknown() || Wide{*dim.constant()} == exact) << a << ", " << b << ": " << dim.to_string();
      };
      check(Dim(a) + b, Wide{a} + b);
      check(Dim(a) - b, Wide{a} - b);
      check(Dim(a) * b, Wide{a} * b);
      check(min(a, b), std::min(a, b));
      check(max(a, b), std::max(a, b));
      if (b != 0) check(floor_div(a, b), Wide{a} / b - (Wide{a} % b != 0 && (a < 0) != (b < 0)));
      EXPECT_EQ(provably_less(a, b), a < b);
      EXPECT_EQ(provably_less_equal(a, b), a <= b);
    }
  }
}

TEST(Dim, EqualExpressionsHaveOneForm) {
  const Dim n = Dim::named("n");
  const Dim m = Dim::named("m");
  const std::vector<std::pair<Dim, Dim>> pairs{
      {(n + m) * (n - m), n * n - m * m},
      {floor_div(n * m * 6, m * 2), n * 3},
      {floor_div(n * 4 + 3, 4), n},
      {floor_div(floor_div(n, 2), 3), floor_div(n, 6)},
      {min(n, n + 1), n},
      {min(n, kMax), n},
      {max(max(n, m), n), max(m, n)},
      {broadcast(n, min(n, 512)), n},
      {nonzero_or(n + 1, m), n + 1},
  };
  for (const auto& [a, b] : pairs) {
    EXPECT_TRUE(a == b && a.hash() == b.hash()) << a.to_string() << " is not " << b.to_string();
  }
  EXPECT_TRUE(provably_less_equal(floor_div(n, 2) * 2, n));
  EXPECT_FALSE(broadcast(n, m) == max(n, m));
}

TEST(Dim, UnknownSpreadsAndEqualsNothing) {
  const Dim unknown = Dim::unknown();
  EXPECT_FALSE(unknown == Dim::unknown());
  EXPECT_TRUE(unknown.identical(unknown + 1));
  EXPECT_FALSE(provably_less_equal(unknown, kMax) || provably_different(unknown, 0));
  EXPECT_TRUE(floor_div(Dim::named("n"), 0).is_unknown());
  EXPECT_TRUE((Dim::named("n") * kMax * 2).is_unknown());
  Dim power = Dim::named("n") + Dim::named("m");
  for (int k = 0; k < 40; ++k) power = power * power;
  EXPECT_TRUE(power.is_unknown());
}

}  // namespace
}  // namespace regraft
