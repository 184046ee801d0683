// Element types, tensors and deferred tensors.
#include <algorithm>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <random>

#include <unistd.h>

#include "regraft/core/deferred.h"
#include "regraft/core/mapped_file.h"
#include "regraft/core/recipes.h"
#include "support.h"

namespace regraft {
namespace {

using enum ElementType;
using testing::ElementsAre;
using testing::HasSubstr;
constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr std::array kNarrowFloats{F16, BF16, F8E4M3FN, F8E4M3FNUZ, F8E5M2, F8E5M2FNUZ, F4E2M1};

TEST(ElementType, FloatsHaveTheirKnownBits) {
  const std::vector<std::tuple<ElementType, uint64_t, double>> known{
      {F16, 0x3c00, 1},          {F16, 0x7bff, 65504},     {F16, 0x0001, 0x1p-24},    {F16, 0xfc00, -kInfinity},
      {BF16, 0xc049, -3.140625}, {BF16, 0x0001, 0x1p-133}, {F8E4M3FN, 0x7e, 448},     {F8E4M3FN, 0x01, 0x1p-9},
      {F8E4M3FNUZ, 0x7f, 240},   {F8E5M2, 0x7b, 57344},    {F8E5M2, 0x7c, kInfinity}, {F8E5M2FNUZ, 0x01, 0x1p-17},
      {F4E2M1, 0xf, -6},         {F4E2M1, 0x1, 0.5},       {F8E8M0, 0x00, 0x1p-127},  {F8E8M0, 0xfe, 0x1p127},
  };
  for (const auto& [type, bits, value] : known) {
    EXPECT_EQ(decode_float(type, bits), value) << name_of(type);
    EXPECT_EQ(encode_float(type, value), bits) << name_of(type);
  }
}

TEST(ElementType, EveryFloatComesBackAndTiesRoundToEven) {
  for (const ElementType type : kNarrowFloats) {
    for (uint64_t bits = 0; bits < uint64_t{1} << bit_width(type); ++bits) {
      const double value = decode_float(type, bits);
      const uint64_t back = encode_float(type, value);
      ASSERT_TRUE(std::isnan(value) ? std::isnan(decode_float(type, back)) : back == bits) << name_of(type) << bits;
      const double next = decode_float(type, bits + 1);
      if (value < 0 || std::signbit(value) || !std::isfinite(next) || !(next > value)) continue;
      const double tie = (value + next) / 2;
      ASSERT_EQ(encode_float(type, tie), bits + bits % 2) << name_of(type);
      ASSERT_EQ(encode_float(type, std::nextafter(tie, 0)), bits) << name_of(type);
      ASSERT_EQ(encode_float(type, std::nextafter(tie, kInfinity)), bits + 1) << name_of(type);
    }
  }
}

TEST(ElementType, OverflowFollowsTheType) {
  EXPECT_EQ(encode_float(F16, 65519.9), 0x7bffU);
  EXPECT_EQ(encode_float(F16, 65520), 0x7c00U);
  EXPECT_EQ(encode_float(F8E4M3FN, 1e300), 0x7fU);
  EXPECT_EQ(encode_float(F8E4M3FN, -1e300, true), 0xfeU);
  EXPECT_EQ(encode_float(F8E5M2FNUZ, -1e-300), 0U);
  EXPECT_EQ(encode_float(F4E2M1, kInfinity), 0x7U);
}

TEST(ElementType, OnlyLosslessCastsHoldEveryValue) {
  for (const auto& [to, from] : {std::pair{F32, F16}, {F32, BF16}, {F64, I32}, {F16, U8}, {I16, U8}, {U8, Bool}}) {
    EXPECT_TRUE(holds_every_value(to, from)) << name_of(to) << " " << name_of(from);
  }
  for (const auto& [to, from] : {std::pair{BF16, F16}, {F16, BF16}, {F32, I32}, {F64, I64}, {U64, I8}, {I8, U8}}) {
    EXPECT_FALSE(holds_every_value(to, from)) << name_of(to) << " " << name_of(from);
  }
}

TEST(Tensor, IntegersWrapAndPackFromTheLowBits) {
  const Tensor packed = Tensor::from_ints(I4, {3}, Ints{-8, 7, 17});
  EXPECT_THAT(packed.to_ints(), ElementsAre(-8, 7, 1));
  EXPECT_EQ(packed.byte_size(), 2U);
  EXPECT_EQ(packed.bytes().data()[0], std::byte{0x78});
  EXPECT_THAT(Tensor::from_ints(U8, {2}, Ints{-1, 256}).to_ints(), ElementsAre(255, 0));
}

TEST(Tensor, EqualityAndSplatsAreExact) {
  EXPECT_FALSE(Tensor::scalar(0.0F) == Tensor::scalar(-0.0F));
  EXPECT_TRUE(Tensor::scalar(std::nanf("")) == Tensor::scalar(std::nanf("")));
  EXPECT_FALSE(Tensor::scalar(0.0F) == Tensor::scalar(int32_t{0}));
  EXPECT_FALSE(Tensor::scalar((int64_t{1} << 53) + 1).splat());
  std::vector<float> values(100'000, 2);
  const Tensor even = Tensor::of({100'000}, values);
  values[77'777] = 3;
  EXPECT_EQ(even.splat(), 2);
  EXPECT_FALSE(Tensor::of({100'000}, values).splat());
  EXPECT_FALSE(Tensor::of({100'000}, values) == even);
}

TEST(Tensor, SizesThatDoNotFitAreErrors) {
  EXPECT_THROW(byte_size_of(F64, Ints{int64_t{1} << 31, int64_t{1} << 31}), Error);
  EXPECT_THROW(byte_size_of(F32, Ints{-1}), Error);
  EXPECT_THROW(Tensor::of({3}, std::vector<float>{1, 2}), Error);
  EXPECT_THROW(Tensor::scalar(1.0F).to_ints(), Error);
}

class Deferred : public testing::Test {
 protected:
  // Half of them are mapped from a file, at an odd offset.
  Tensor random_tensor(ElementType type, const Ints& shape) {
    Ints values(element_count(shape));
    for (int64_t& value : values) value = static_cast<int64_t>(random_() % 200);
    Tensor owned = is_float(type) ? Tensor::from_doubles(type, shape, std::vector<double>(std::from_range, values))
                                  : Tensor::from_ints(type, shape, values);
    if (random_() % 2 == 0) return owned;
    const std::string path = str("{}regraft-deferred-{}", testing::TempDir(), getpid());
    std::ofstream(path, std::ios::binary)
        .put('x')
        .write(reinterpret_cast<const char*>(owned.bytes().data()), static_cast<std::streamsize>(owned.byte_size()));
    const auto file = MappedFile::open(path);
    std::filesystem::remove(path);
    return Tensor::mapped(type, shape, {file, 1});
  }

  // Checks the whole, and single elements and runs against it.
  void expect_elements(const Tensor& tensor, const std::vector<double>& expected) {
    ASSERT_TRUE(tensor.to_doubles() == expected) << name_of(tensor.type()) << " " << join(tensor.shape());
    const size_t unit = bit_width(tensor.type()) / 8;
    const Bytes whole = tensor.bytes();
    for (int k = 0; k < 20 && unit > 0 && tensor.count() > 0; ++k) {
      std::vector<std::byte> element(unit);
      const size_t offset = random_() % tensor.count() * unit;
      tensor.read_part(offset, element);
      ASSERT_EQ(std::memcmp(element.data(), whole.data() + offset, unit), 0);
    }
    for (int k = 0; k < 4 && unit > 0 && tensor.count() > 0 && is_cheap_in_parts(tensor); ++k) {
      const size_t offset = random_() % tensor.count() * unit;
      std::vector<std::byte> run((1 + random_() % (tensor.count() - offset / unit)) * unit);
      tensor.read_part(offset, run);
      ASSERT_EQ(std::memcmp(run.data(), whole.data() + offset, run.size()), 0);
    }
    EXPECT_TRUE(tensor == tensor.materialized() && tensor.hash() == tensor.materialized().hash());
  }

  std::mt19937 random_{3};
};

std::vector<double> transposed_naively(const Tensor& tensor, const Ints& perm) {
  const std::vector<double> source = tensor.to_doubles();
  const Ints strides = strides_of(tensor.shape());
  std::vector<double> result;
  for (int64_t k = 0; k < tensor.count(); ++k) {
    int64_t from = 0;
    int64_t rest = k;
    for (size_t axis = perm.size(); axis-- > 0; rest /= tensor.shape()[perm[axis]]) {
      from += rest % tensor.shape()[perm[axis]] * strides[perm[axis]];
    }
    result.push_back(source[from]);
  }
  return result;
}

TEST_F(Deferred, TransposesMatchNaiveCode) {
  for (const Ints& shape : std::vector<Ints>{{301, 257}, {9001, 17}, {17, 1, 33, 35}, {2, 3, 4}, {3, 0, 2}, {}}) {
    for (const ElementType type : {U8, F16, F32, I64, U4}) {
      Tensor tensor = random_tensor(type, shape);
      for (int depth = 0; depth < 2; ++depth) {
        Ints perm = identity_permutation(shape.size());
        std::ranges::shuffle(perm, random_);
        const Tensor source = std::exchange(tensor, transposed(tensor, perm));
        EXPECT_EQ(tensor.shape(), permuted(source.shape(), perm));
        expect_elements(tensor, transposed_naively(source, perm));
      }
    }
  }
}

TEST_F(Deferred, ConcatenationsMatchNaiveCode) {
  for (const ElementType type : {U8, F32, I4}) {
    for (const int64_t axis : {0, 1, 2}) {
      std::vector<Tensor> parts;
      for (const int64_t length : {19, 0, 1, 12}) {
        Ints shape{25, 27, 29};
        shape[axis] = length;
        parts.push_back(random_tensor(type, shape));
      }
      const int64_t rows = element_count(std::span(parts[0].shape()).first(axis));
      std::vector<std::vector<double>> by_row(rows);
      for (const Tensor& part : parts) {
        const std::vector<double> values = part.to_doubles();
        for (int64_t k = 0; k < part.count(); ++k) by_row[k * rows / part.count()].push_back(values[k]);
      }
      std::vector<double> expected;
      for (const auto& row : by_row) expected.append_range(row);
      expect_elements(concatenated(parts, axis - 3), expected);
    }
  }
}

TEST_F(Deferred, ScalesMatchNaiveCode) {
  for (const ElementType type : {F16, BF16, F32, F64}) {
    const Tensor source = transposed(random_tensor(type, {120, 3, 101}), {2, 1, 0});
    const std::vector<double> factors{0.5, -2, 8};
    std::vector<double> expected = source.to_doubles();
    for (size_t k = 0; k < expected.size(); ++k) expected[k] *= factors[k / 120 % 3];
    const Tensor result = scaled(source, factors, 1);
    EXPECT_TRUE(result.is_deferred());
    expect_elements(result, expected);
  }
}

TEST_F(Deferred, ScalesAlongTheLastAxisRoundToNearest) {
  for (const ElementType type : {F16, BF16, F32, F64}) {
    const Tensor source = random_tensor(type, {1000, 37});
    std::vector<double> factors(37);
    for (size_t k = 0; k < factors.size(); ++k) factors[k] = static_cast<double>(k) * 0.375 - 3;
    std::vector<double> exact = source.to_doubles();
    for (size_t k = 0; k < exact.size(); ++k) exact[k] *= factors[k % factors.size()];
    expect_elements(scaled(source, factors, 1), Tensor::from_doubles(type, source.shape(), exact).to_doubles());
  }
}

TEST_F(Deferred, TransposingBackMovesNothing) {
  const Tensor source = random_tensor(F32, {150, 130});
  const std::array parts{transposed(source, {1, 0}), transposed(random_tensor(F32, {170, 130}), {1, 0})};
  EXPECT_EQ(transposed(parts[0], {1, 0}).storage(), source.storage());
  const Tensor joined = scaled(concatenated(parts, 1), std::vector<double>(130, 2), 0);
  EXPECT_FALSE(is_cheap_in_parts(joined));
  EXPECT_TRUE(is_cheap_in_parts(transposed(joined, {1, 0})));
  for (const Tensor& view : {joined, joined.reshaped({320, 130}), parts[0].reshaped({150, 130})}) {
    expect_elements(transposed(view, {1, 0}), transposed_naively(view, {1, 0}));
  }
}

TEST_F(Deferred, StringsAreRearrangedToo) {
  const Tensor words = Tensor::from_strings({2, 2}, {"a", "b", "c", "d"});
  const std::array parts{words, transposed(words, {1, 0})};
  EXPECT_THAT(concatenated(parts, 1).strings(), ElementsAre("a", "b", "a", "c", "c", "d", "b", "d"));
}

TEST_F(Deferred, ArgumentsAreCheckedAtOnce) {
  const std::array parts{random_tensor(F32, {2, 3}), random_tensor(F32, {3, 2})};
  EXPECT_THAT(error_of([&] { transposed(parts[0], {0, 0}); }), HasSubstr("not a permutation"));
  EXPECT_THAT(error_of([&] { concatenated(parts, 0); }), HasSubstr("cannot be joined"));
  EXPECT_THAT(error_of([&] { scaled(parts[0], std::array{1.0, 2.0}, 1); }), HasSubstr("do not fit"));
}

}  // namespace
}  // namespace regraft
