#include "regraft/io/onnx/expansion.h"

#include <map>
#include <optional>
#include <tuple>

#include "regraft/core/error.h"
#include "regraft/io/onnx/opsets.h"

namespace regraft::onnx_io {
namespace {

// What some nodes become when all their calls are inlined. Doubles cannot wrap.
struct Expanded {
  void add(const Expanded& other, double times = 1) {
    nodes += times * other.nodes;
    bytes += times * other.bytes;
    depth = std::max(depth, other.depth);
    for (const auto& [name, count] : other.references) references[name] += times * count;
  }

  double nodes = 0;
  double bytes = 0;
  // Of calls within calls.
  int depth = 0;
  // How often each attribute of the enclosing function is copied.
  std::map<std::string_view, double> references;
};

class ExpansionMeter {
 public:
  using Nodes = google::protobuf::RepeatedPtrField<onnx::NodeProto>;

  explicit ExpansionMeter(const onnx::ModelProto& model) {
    for (const auto& function : model.functions())
      functions_[{standard_as_empty(function.domain()), function.name(), function.overload()}].proto = &function;
  }

  // The other nodes are there already.
  void check_calls(const Nodes& nodes) {
    for (const auto& node : nodes) {
      if (callee(node)) within_limits(total_, measure(node));
      for (const auto& attribute : node.attribute()) {
        check_calls(attribute.g().node());
        for (const auto& graph : attribute.graphs()) check_calls(graph.node());
      }
    }
  }

 private:
  struct Function {
    const onnx::FunctionProto* proto = nullptr;
    bool is_open = false;
    std::optional<Expanded> expanded;
  };

  static void within_limits(Expanded& sum, const Expanded& more) {
    sum.add(more);
    require(sum.nodes <= 1e6, "inlining its functions would make more than 1000000 nodes");
    require(sum.bytes <= 0x1p31, "inlining its functions would make more than 2 GB");
  }

  static void limit_depth(int depth) {
    constexpr int kDeepest = 100;
    require(depth <= kDeepest, "its functions call each other more than {} deep", kDeepest);
  }

  const Expanded* callee(const onnx::NodeProto& node) {
    const auto found = functions_.find({standard_as_empty(node.domain()), node.op_type(), node.overload()});
    if (found == functions_.end()) return nullptr;
    Function& function = found->second;
    if (function.expanded) return &*function.expanded;
    require(!std::exchange(function.is_open, true), "its functions call themselves");
    limit_depth(++open_count_);
    Expanded expanded = measure(function.proto->node());
    for (const auto& fallback : function.proto->attribute_proto())
      expanded.add(measure(fallback), expanded.references[fallback.name()]);
    --open_count_;
    limit_depth(++expanded.depth);
    return &function.expanded.emplace(std::move(expanded));
  }

  Expanded measure(const Nodes& nodes) {
    Expanded sum;
    for (const auto& node : nodes) within_limits(sum, measure(node));
    return sum;
  }

  Expanded measure(const onnx::AttributeProto& attribute) {
    Expanded sum{.bytes = static_cast<double>(attribute.ByteSizeLong())};
    if (!attribute.ref_attr_name().empty()) sum.references[attribute.ref_attr_name()] = 1;
    sum.add(measure(attribute.g().node()));
    for (const auto& graph : attribute.graphs()) sum.add(measure(graph.node()));
    return sum;
  }

  Expanded measure(const onnx::NodeProto& node) {
    const Expanded* function = callee(node);
    Expanded sum{.nodes = 1, .bytes = static_cast<double>(node.ByteSizeLong())};
    if (function) sum.add({function->nodes, function->bytes, function->depth});
    for (const auto& attribute : node.attribute()) {
      const bool is_passed = function && function->references.contains(attribute.name());
      const Expanded one = measure(attribute);
      sum.add(one, is_passed ? function->references.at(attribute.name()) : 1);
      // The node's own size has counted it once.
      sum.bytes -= static_cast<double>(attribute.ByteSizeLong());
    }
    return sum;
  }

  std::map<std::tuple<std::string, std::string_view, std::string_view>, Function> functions_;
  int open_count_ = 0;
  Expanded total_;
};

}  // namespace

void limit_expansion(const onnx::ModelProto& model, const google::protobuf::RepeatedPtrField<onnx::NodeProto>& nodes) {
  ExpansionMeter(model).check_calls(nodes);
}

}  // namespace regraft::onnx_io
