#include "regraft/io/onnx/order.h"

#include "regraft/core/error.h"
#include "regraft/core/tables.h"

namespace regraft::onnx_io {
namespace {

void add_captured(const onnx::GraphProto& body, NameList& names) {
  FlatSet<std::string_view> own;
  for (const auto& input : body.input()) own.insert(input.name());
  for (const auto& tensor : body.initializer()) own.insert(tensor.name());
  for (const auto& sparse : body.sparse_initializer()) own.insert(sparse.values().name());
  for (const auto& node : body.node()) own.insert(node.output().begin(), node.output().end());
  for (const std::string_view name : names_read(body)) {
    if (!own.contains(name)) names.push_back(name);
  }
}

void add_read(const onnx::NodeProto& node, NameList& names) {
  names.insert(names.end(), node.input().begin(), node.input().end());
  for (const auto& attribute : node.attribute()) {
    if (attribute.has_g()) add_captured(attribute.g(), names);
    for (const auto& body : attribute.graphs()) add_captured(body, names);
  }
}

}  // namespace

NameList names_read(const onnx::GraphProto& graph) {
  NameList names;
  for (const auto& node : graph.node()) add_read(node, names);
  for (const auto& output : graph.output()) names.push_back(output.name());
  return names;
}

std::vector<int> topological_order(const onnx::GraphProto& graph) {
  FlatMap<std::string_view, int> producers;
  producers.reserve(graph.node_size());
  for (int k = 0; k < graph.node_size(); ++k) {
    for (const std::string& name : graph.node(k).output()) producers.emplace(name, k);
  }
  producers.erase("");

  // Depth first, with a stack of our own, since a chain of nodes can be very long.
  enum class State { New, Open, Placed };
  std::vector<State> states(graph.node_size(), State::New);
  std::vector<int> order;
  std::vector<int> stack;
  for (int k = graph.node_size(); k-- > 0;) stack.push_back(k);
  NameList names;
  while (!stack.empty()) {
    const int index = stack.back();
    if (states[index] != State::New) {
      if (std::exchange(states[index], State::Placed) == State::Open) order.push_back(index);
      stack.pop_back();
      continue;
    }
    states[index] = State::Open;
    names.clear();
    add_read(graph.node(index), names);
    for (const std::string_view name : names) {
      const auto producer = producers.find(name);
      if (producer == producers.end()) continue;
      if (states[producer->second] == State::Open) {
        fail("{}: it is part of a cycle, through '{}'", describe(graph.node(index)), name);
      }
      if (states[producer->second] == State::New) stack.push_back(producer->second);
    }
  }
  return order;
}

std::string describe(const onnx::NodeProto& node) {
  if (!node.name().empty()) return str("{} '{}'", node.op_type(), node.name());
  for (const std::string& output : node.output()) {
    if (!output.empty()) return str("{} '{}'", node.op_type(), output);
  }
  return node.op_type();
}

}  // namespace regraft::onnx_io
