#pragma once

#include <vector>

#include "regraft/core/patch.h"
#include "regraft/passes/linear/copies.h"
#include "regraft/passes/linear/layer.h"

namespace regraft::passes::linear {

// New constants for the nodes that take over a scale or a shift. Nothing changes until they are applied. Each function
// that plans one says whether it could, and leaves the reason in refusal() if not.
class Edits {
 public:
  explicit Edits(CopyBudget& copies) : copies_(&copies) {}

  // Applies the Affine to a constant operand, which broadcasts against it.
  bool map_constant(Node& node, size_t operand, const Affine& affine);
  // The same for a bias, which is zeros of this shape if it is left out.
  bool map_bias(Node& node, size_t operand, const Affine& affine, const Ints& shape);
  // The Affine must lie along the layer's channels on that side.
  bool map_outputs(const Layer& layer, const Affine& affine);
  bool map_inputs(const Layer& layer, const Affine& affine);

  bool refuse(const char* reason);
  // Null if nothing was refused.
  const char* refusal() const { return refusal_; }
  // Whether only element-wise nodes are edited, whose rounding is the same in every runtime.
  bool is_arithmetic_only() const;

  size_t size() const { return edits_.size(); }
  void truncate(size_t size) { edits_.resize(size); }
  // `folded` is the node whose work they take over. It gives way to that operand.
  void apply(Node& folded, size_t operand, Patch& patch) const;

 private:
  struct Edit {
    Node* node = nullptr;
    size_t operand = 0;
    Tensor tensor;
  };

  bool map_tensor(Node& node, size_t operand, const Tensor& tensor, const Affine& affine);
  bool map_layer_bias(const Layer& layer, const Affine& affine);
  bool set_scaled(Node& node, size_t operand, const Tensor& tensor, const Affine& affine);

  CopyBudget* copies_;
  std::vector<Edit> edits_;
  const char* refusal_ = nullptr;
};

}  // namespace regraft::passes::linear
