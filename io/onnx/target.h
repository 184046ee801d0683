#pragma once

#include "regraft/core/model.h"
#include "regraft/core/target.h"
#include "regraft/io/onnx/opsets.h"

namespace regraft::onnx_io {

// ONNX in a model's opsets, as ONNX Runtime runs it on the CPU.
class OnnxTarget : public Target {
 public:
  explicit OnnxTarget(const Model& model);

  // The model's, with a standard one chosen if it has none.
  const Opsets& opsets() const { return opsets_; }
  // Nothing for a model that did not come from ONNX.
  std::optional<int64_t> ir_version() const { return ir_version_; }

  Objection cannot_express(const Node& node) const override;
  Objection cannot_run(const Node& node) const override;
  // Why the node cannot be written at all. A file's own breaches of the type rules are not among the reasons.
  Objection cannot_write(const Node& node) const;

 private:
  Objection find_objection(const Node& node, bool checks_types) const;

  Opsets opsets_;
  std::optional<int64_t> ir_version_;
};

// Throws an Error unless ONNX's Loop or Scan has a place for each port.
void check_loop_form(const Node& loop, int64_t opset);

}  // namespace regraft::onnx_io
