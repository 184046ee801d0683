// Ports become port maps. Loops come here in the form that lower_loops gives them.
#include <algorithm>

#include "regraft/core/error.h"
#include "regraft/io/openvino/graph_writer.h"
#include "regraft/io/openvino/loops.h"
#include "regraft/io/openvino/vocabulary.h"

namespace regraft::openvino {
namespace {

constexpr int64_t kNoPort = -1;

pugi::xml_node add_entry(pugi::xml_node port_map, const char* side, int64_t external, int layer) {
  const pugi::xml_node entry = port_map.append_child(side);
  set(entry, "external_port_id", external);
  set(entry, "internal_layer_id", layer);
  return entry;
}

// Always the whole axis: OpenVINO's parts disagree on anything else.
void set_slicing(pugi::xml_node entry, int64_t axis, bool reverse, int64_t width) {
  set(entry, "axis", axis);
  set(entry, "start", reverse ? -1 : 0);
  set(entry, "end", reverse ? 0 : -1);
  set(entry, "stride", reverse ? -width : width);
  set(entry, "part_size", width);
}

int64_t noted_integer(const Value& value, std::string_view key) {
  return parse_integer(*find_metadata(value.metadata, key), key);
}

int add_parameter(GraphWriter& body, const Value& value) { return body.add_parameter(value, value.type(), value); }

// The inputs of the ports, after those that the layer has of its own.
Values inputs_of(const Node& node, Values inputs) {
  for (const Port* port : node.ports()) {
    if (takes_input(port->role()) && port->role() != Role::Condition) inputs.push_back(port->input());
  }
  return inputs;
}

class LoopWriter {
 public:
  LoopWriter(GraphWriter& outer, const Node& loop)
      : loop_(loop),
        condition_(loop.port(Role::Condition)),
        layer_(add_layer(outer)),
        port_map_(layer_.append_child("port_map")),
        back_edges_(layer_.append_child("back_edges")),
        body_(outer.sinks(), loop.body(), layer_.append_child("body")),
        next_port_(condition_ ? 2 : 0) {}

  void write() {
    for (const Port* port : loop_.ports()) {
      if (has_parameter(port->role()) && port != condition_) write_input(*port);
    }
    body_.add_nodes();
    for (const Port* port : loop_.ports()) {
      if (gives_output(port->role())) write_output(*port);
    }
    if (!condition_) return;
    set(add_entry(port_map_, "output", kNoPort, body_.add_result(*condition_->result())), "purpose",
        "execution_condition");
  }

 private:
  // A carry needs no output port.
  bool is_written(const Value* output) const {
    return output->is_used() || output->port()->role() != Role::Carry || !loop_.is_used();
  }

  pugi::xml_node add_layer(GraphWriter& outer) const {
    Values outputs;
    std::ranges::copy_if(loop_.outputs(), std::back_inserter(outputs),
                         [&](const Value* output) { return is_written(output); });
    if (!condition_) return outer.add_layer(loop_, "TensorIterator", "opset1", inputs_of(loop_, {}), outputs);
    return outer.add_layer(loop_, "Loop", "opset5", inputs_of(loop_, {loop_.operand(0), condition_->input()}), outputs);
  }

  void write_input(const Port& port) {
    const Value& parameter = *port.parameter();
    if (port.role() == Role::Iteration) {
      set(add_entry(port_map_, "input", kNoPort, add_parameter(body_, parameter)), "purpose", "current_iteration");
    } else if (port.role() == Role::Slice) {
      const int64_t axis = noted_integer(parameter, key::kSliceAxis);
      const Value& step = parameter.is_used() ? *(*parameter.uses().begin()).user()->output() : parameter;
      const int layer = body_.add_parameter(step, with_unit_axis(parameter.type(), axis), parameter);
      set_slicing(add_entry(port_map_, "input", next_port_++, layer), axis, port.reverse(), 1);
    } else {
      add_entry(port_map_, "input", next_port_++, parameters_[&port] = add_parameter(body_, parameter));
    }
  }

  void write_output(const Port& port) {
    const int result = body_.add_result(*port.result());
    if (port.role() == Role::Carry) {
      const pugi::xml_node edge = back_edges_.append_child("edge");
      set(edge, "from-layer", result);
      set(edge, "to-layer", parameters_.at(&port));
    }
    if (!is_written(port.output())) return;
    const pugi::xml_node entry = add_entry(port_map_, "output", next_port_++, result);
    if (port.role() != Role::Concat) return;
    set_slicing(entry, port.axis(), port.reverse(), noted_integer(*port.output(), key::kPartSize));
  }

  const Node& loop_;
  // Null for a TensorIterator.
  const Port* condition_;
  pugi::xml_node layer_;
  pugi::xml_node port_map_;
  pugi::xml_node back_edges_;
  GraphWriter body_;
  int64_t next_port_;
  std::unordered_map<const Port*, int> parameters_;
};

}  // namespace

void write_loop(GraphWriter& outer, const Node& loop) { LoopWriter(outer, loop).write(); }

void write_if(GraphWriter& outer, const Node& node) {
  pugi::xml_node layer = outer.add_layer(node, "If", "opset8", inputs_of(node, {node.operand(0)}),
                                         Values(std::from_range, node.outputs()));
  for (size_t side = 0; side < 2; ++side) {
    const std::string prefix = side == 0 ? "then" : "else";
    const pugi::xml_node port_map = layer.append_child(prefix + "_port_map");
    GraphWriter body(outer.sinks(), node.body(side), layer.append_child(prefix + "_body"));
    int64_t id = 1;
    for (const Port* port : node.ports(Role::Invariant)) {
      // Each port of the layer must be in some branch.
      if (port->parameter(side)->is_used() || (side == 0 && !port->parameter(1)->is_used())) {
        add_entry(port_map, "input", id, add_parameter(body, *port->parameter(side)));
      }
      ++id;
    }
    body.add_nodes();
    for (const Port* port : node.ports(Role::Branch))
      add_entry(port_map, "output", id++, body.add_result(*port->result(side)));
  }
}

}  // namespace regraft::openvino
