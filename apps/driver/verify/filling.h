#pragma once

#include <cstdint>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "regraft/core/attributes.h"

namespace regraft::probing {

// How the elements of one input are made up.
struct Filling {
  enum class Pattern {
    Uniform,      // real numbers from `low` to `high`
    Whole,        // whole numbers from `low` to `high`, both included
    Lengths,      // the same, with `high` first
    Among,        // drawn from `values`; a string is the word of that number
    Listed,       // `values` in turn
    Mask,         // each row is ones, and then zeros
    Positions,    // each row counts from 0
    Offsets,      // ascending from 0 to `high`
    Default,      // the input's own
    NearDefault,  // each element of it a little off, with its sign
    Absent,       // an optional that holds nothing
  };

  Pattern pattern = Pattern::Uniform;
  double low = -1;
  double high = 1;
  std::vector<double> values;
  // In terms of the inputs' sizes. It lowers `high`.
  std::optional<Dim> cap;
  // It takes the place of one element.
  std::optional<double> oddity;
  // The elements are meant to the last bit, as when they equal what the model compares them with.
  bool is_exact = false;

  static Filling uniform(double low, double high) { return {Pattern::Uniform, low, high}; }
  static Filling whole(double low, double high) { return {Pattern::Whole, low, high, {}, {}, {}, true}; }
  static Filling listed(std::vector<double> values) { return {Pattern::Listed, 0, 0, std::move(values)}; }
  static Filling up_to(Pattern pattern, double low, const Dim& cap);

  // Equal for fillings that are.
  std::string key() const;
};

// Draws with plain arithmetic, since the standard's distributions differ between libraries.
class Dice {
 public:
  Dice(uint64_t seed, uint64_t stream);

  double fraction() { return static_cast<double>(engine_() >> 11) * 0x1p-53; }
  int64_t below(int64_t limit) { return static_cast<int64_t>(engine_() % static_cast<uint64_t>(limit)); }

 private:
  std::mt19937_64 engine_;
};

// `cap` must have been applied. `words` serve strings, and `usual` is the input's default, if it has one of this shape.
Tensor fill(const Filling& filling, ElementType type, const Ints& shape, const Strings& words, const Tensor* usual,
            Dice& dice);

}  // namespace regraft::probing
