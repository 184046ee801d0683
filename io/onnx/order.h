#pragma once

#include <string_view>
#include <vector>

#include <onnx/onnx_pb.h>

// Which names a graph's nodes read, and the order that follows from that.
namespace regraft::onnx_io {

using NameList = std::vector<std::string_view>;

// By the nodes, their bodies and the outputs, in the graph's own scope or an outer one.
NameList names_read(const onnx::GraphProto& graph);

// The nodes' indices, with producers before their users, and otherwise as they are. Throws an Error on a cycle.
std::vector<int> topological_order(const onnx::GraphProto& graph);

// "Add 'name'", as describe() gives for a Node.
std::string describe(const onnx::NodeProto& node);

}  // namespace regraft::onnx_io
