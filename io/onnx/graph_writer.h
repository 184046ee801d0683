#pragma once

#include <set>
#include <string>

#include "regraft/core/tensor_table.h"
#include "regraft/io/onnx/names.h"
#include "regraft/io/onnx/spelling.h"
#include "regraft/io/onnx/target.h"
#include "regraft/io/onnx/tensor_data.h"

// From a Graph to ONNX's encoding.
namespace regraft::onnx_io {

// A ModelProto. Throws an Error that lists the nodes that ONNX cannot hold.
Rope encode_model(const Model& model, const WriteOptions& options, TensorSink& tensors);

// What the writers of all of a model's graphs share.
struct WriteContext {
  const OnnxTarget& target;
  TensorSink& tensors;
  Names names;
  // Those that nodes were written in.
  std::set<std::string> domains;
  // The highest that a constant needs.
  int64_t ir_version = 0;
};

class GraphWriter {
 public:
  GraphWriter(WriteContext& context, const Graph& graph, GraphWriter* outer = nullptr)
      : context_(context), names_(context.names), graph_(graph), outer_(outer) {}

  // A GraphProto, for a graph with inputs and outputs of its own.
  Rope write_whole();

 private:
  // graph_writer.cpp
  const std::string& refer(const Value& value);
  std::string refer(const Tensor& made);
  void store_initializer(const Value& source);
  Rope store(const Tensor& tensor, const std::string& name, const Metadata& metadata);
  void copy(const Value& value, const std::string& name);
  void copy_hiding_rank(const Value& value, const std::string& name);
  void expose(const Use& use);
  void write_nodes();
  void write_value_info();
  Rope finish();

  // node_writer.cpp
  void write_node(const Node& node);
  void write_op(const Node& node, const Strings& outputs = {});
  void write_constant_node(const Node& node);
  void write_opaque_bodies(const Node& node, Rope& attributes);
  void start_node(const Node& node, const Spelling& spelling, onnx::NodeProto& proto);
  void add_node(const onnx::NodeProto& proto, Rope attributes = {});
  bool is_forbidden(std::string_view type) const;
  void add_helper(std::string_view type, const Strings& inputs, const std::string& output);
  static void add_attribute(Rope& attributes, const Node& node, Name name, const Attribute& value);
  static void add_bodies(Rope& attributes, const Node& node, const std::string& name, std::vector<Rope> bodies,
                         bool is_list = false);

  // control_flow_writer.cpp
  void write_control_flow(const Node& node);
  void write_if(const Node& node, onnx::NodeProto& proto, Rope& attributes);
  void write_loop(const Node& loop, onnx::NodeProto& proto, Rope& attributes);
  void write_scan(const Node& loop, onnx::NodeProto& proto, Rope& attributes);
  std::string first_condition(const Port* condition);
  std::string add_parameter(const Port* port, Role role);
  bool can_return(const Value& source) const;
  Rope write_results();

  WriteContext& context_;
  Names& names_;
  const Graph& graph_;
  GraphWriter* outer_;

  Rope nodes_;
  Rope initializers_;
  // The inputs, the outputs and value_info.
  onnx::GraphProto interface_;
  // In the order of their first use, which does not depend on where passes leave Constant nodes.
  std::vector<const Value*> stored_;
  FlatSet<const Value*> is_stored_;
  // The constants that spellings have asked for, and from the first of them on, the graph's own.
  struct Held {
    Tensor tensor;
    // Null unless the graph holds it.
    const Value* value = nullptr;
    std::string name;
  };
  std::optional<TensorTable<Held>> held_;
  // The values that are written as outputs under their own names, and the names of the copies that others need.
  FlatSet<const Value*> returned_;
  FlatSet<std::string> copies_;
  FlatMap<std::string, int> node_names_;
  // Reused, to spare its strings' memory.
  onnx::NodeProto scratch_;
};

// Fills in an input, an output or an entry of value_info. An unknown type is left out.
void describe_value(onnx::ValueInfoProto& info, const std::string& name, const Type& type, const Metadata& metadata);

}  // namespace regraft::onnx_io
