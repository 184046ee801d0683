#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "regraft/core/data.h"
#include "regraft/core/graph.h"

namespace regraft::probing {

// Which inputs and outputs of two graphs stand for each other: those that share a name, and then the rest in order.
class Pairing {
 public:
  Pairing(const Graph& first, const Graph& second);

  // The place in the second graph of the first one's input or output.
  std::optional<size_t> input(size_t index) const { return inputs_[index]; }
  std::optional<size_t> output(size_t index) const { return outputs_[index]; }

  // The second graph's inputs, converted to its types. Where the first is given its default, so is the second. Nothing
  // if it does not take them, or needs one more.
  std::optional<std::vector<Data>> pass_on(std::span<const Data> inputs) const;

  // An input of the second graph that has neither a partner nor a default, or null.
  const Value* unfed() const;
  // How the two interfaces differ, for the user.
  Strings remarks() const;

 private:
  const Graph& first_;
  const Graph& second_;
  std::vector<std::optional<size_t>> inputs_;
  std::vector<std::optional<size_t>> outputs_;
};

}  // namespace regraft::probing
