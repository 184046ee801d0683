#pragma once

#include <unordered_map>

#include "regraft/passes/precision/sites.h"
#include "regraft/passes/precision/weights.h"

namespace regraft::passes::precision {

// What a value may be, judging by how it is computed. Inputs and the results of products are taken to be moderate.
enum class Range {
  Moderate,  // f16 holds it
  Exact,     // made of integers and constants alone, such as a size or a position: it needs all its digits
  Inverse,   // one over a wide value: it scales something back to a moderate size
  Wide,      // a sum, a power or an epsilon, which may be too large or too small
  Beyond,    // it holds a constant that is too large, such as a mask
};

class Ranges {
 public:
  explicit Ranges(const Sites& sites);

  // Reads a constant's elements, once.
  Range of(Value* value);
  // As `use` reads it: a divisor must not even have small elements.
  Range of(const Use& use);

 private:
  const Magnitudes& magnitudes(const Tensor& tensor);
  Range result_of(const Site& site);
  Range result_of_node(const Site& site, Range widest);
  Range result_of_bound(const Site& site);
  bool is_computed(const Use& use, Range least, Range most);

  std::unordered_map<const Value*, Range> ranges_;
  std::unordered_map<const void*, Magnitudes> magnitudes_;
};

}  // namespace regraft::passes::precision
