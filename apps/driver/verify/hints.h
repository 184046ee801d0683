#pragma once

#include <algorithm>
#include <vector>

#include "regraft/apps/driver/verify/filling.h"
#include "regraft/core/graph.h"

namespace regraft::probing {

// What an input is for, as far as its readers and its name tell.
struct Hint {
  enum class Use { Data, Index, Count, Mask };

  // Only data may take any value.
  Use use = Use::Data;
  Filling usual;
  // The constants that it is compared with.
  std::vector<double> landmarks;
  // For strings: those that the model knows, and some that it does not.
  Strings words;
};

Hint hint_for(const Value& input, ElementType element);

bool is_comparison(const Node& node);
// The finite elements of a constant of a few numbers. Any other value has none.
std::vector<double> small_constant(const Value* value);

template <class T>
void add_once(std::vector<T>& list, const T& item) {
  if (std::find(list.begin(), list.end(), item) == list.end()) list.push_back(item);
}

}  // namespace regraft::probing
