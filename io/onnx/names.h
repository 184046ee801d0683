#pragma once

#include <deque>
#include <string>
#include <string_view>
#include <unordered_map>

#include "regraft/core/graph.h"
#include "regraft/core/tables.h"

namespace regraft::onnx_io {

// Whether an output of the model declares more axes than it has. PyTorch's do after an unbind, which ONNX's inference
// and its runtime read differently. Such an output is always written as a copy.
bool overstates_rank(const GraphOutput& output);

// Under what name, and in which graph, each value is written. Names are unique over the whole model.
//
// Names that are free are kept, and others get the first free suffix. So a model that is read and written again keeps
// its names, even if the copies and placeholders that the writer added were removed in between.
class Names {
 public:
  Names(const Graph& graph, bool keeps_constant_nodes);

  // The value that is written for this one: what a body captures, or the first of the constants that share a large
  // tensor. The other functions take such a source.
  const Value& source(const Value& value) const;
  const Graph& home(const Value& source) const;
  bool is_initializer(const Value& source) const;

  const std::string& of(const Value& source);
  // For an output of a graph, or an operand of a Keep: the name by which the file refers to it, if it is still free.
  // The value needs a copy if it has another.
  const std::string* required(const Use& use) const;
  const std::string& fresh(const std::string& base);

 private:
  // The names of a graph's inputs and outputs.
  struct Scope {
    const Scope* outer = nullptr;
    FlatSet<std::string_view> names;

    bool is_in_outer(std::string_view name) const;
  };

  void share_constants(const Graph& graph);
  void store_outermost(const Value& constant, const Graph& outermost);
  void bind_interfaces(const Graph& graph, const Scope* outer);
  void bind_outputs(const Graph& graph, Scope& scope);
  void bind(const Use& use, const std::string& name);
  void take_hints(const Graph& graph);

  bool keeps_constant_nodes_;
  BySerial<Value, const Value*> shared_;
  BySerial<Value, const Graph*> homes_;
  std::vector<const Value*> outermost_constants_;
  // These point to the graph's own strings, or into `made_`.
  BySerial<Value, const std::string*> names_;
  FlatMap<const Use*, const std::string*> required_;
  FlatSet<std::string_view> taken_;
  std::deque<std::string> made_;
  std::unordered_map<std::string, int> last_suffix_;
};

}  // namespace regraft::onnx_io
