#include "regraft/io/openvino/ops/table.h"

#include <algorithm>
#include <unordered_map>

#include "regraft/core/schema/function.h"

namespace regraft::openvino {
namespace {

bool is_operand(const Setting& setting) {
  return setting.kind == Setting::IntegerOperand || setting.kind == Setting::RealOperand;
}

Attribute layer_value(const Builder& b, const Setting& setting) {
  if (setting.kind == Setting::Flag || setting.kind == Setting::NegatedFlag) {
    return truth(b.flag(setting.in_op) == (setting.kind == Setting::Flag));
  }
  if (setting.in_op.empty()) return std::string(setting.choices[0].second);
  std::string text = b.text(setting.in_op);
  if (setting.choices.empty()) return text;
  const auto choice = std::ranges::find(setting.choices, text, [](const auto& pair) { return pair.first; });
  require(choice != setting.choices.end(), "its {} is {}", setting.in_op, text);
  return std::string(choice->second);
}

Attribute op_value(const Builder& b, const Setting& setting) {
  std::string text =
      b.has(setting.in_layer) || setting.implied.empty() ? b.text(setting.in_layer) : std::string(setting.implied);
  switch (setting.kind) {
    case Setting::Integer: return parse_integer(text, setting.in_layer);
    case Setting::Real: return static_cast<float>(parse_real(text));
    case Setting::Flag:
    case Setting::NegatedFlag: return int64_t{parse_flag(text) == (setting.kind == Setting::Flag)};
    case Setting::Text: return text;
    default: break;
  }
  for (const auto& [in_op, in_layer] : setting.choices) {
    if (lowercase(in_layer) != lowercase(text)) continue;
    return setting.kind == Setting::Choice ? Attribute(std::string(in_op))
                                           : Attribute(parse_integer(in_op, setting.in_op));
  }
  fail("its {} is {}", setting.in_layer, text);
}

Values twin_layer(Builder& b, const Mapping& row, Values operands, Attributes attributes) {
  for (const Setting& setting : row.settings) {
    if (setting.kind == Setting::IntegerOperand) {
      operands.push_back(b.scalar(b.integer(setting.in_op)));
    } else if (setting.kind == Setting::RealOperand) {
      operands.push_back(b.like(operands[0], b.real(setting.in_op)));
    } else {
      attributes.set(setting.in_layer, layer_value(b, setting));
    }
  }
  return b.final_layer(row.layer, row.opset, operands, attributes);
}

Values twin_op(Builder& b, const Mapping& row, const Values& operands, Attributes attributes) {
  size_t next = operands.size();
  for (const Setting& setting : row.settings) {
    if (setting.kind == Setting::IntegerOperand) {
      attributes.set(setting.in_op, fixed_int(b.in(next++)));
    } else if (setting.kind == Setting::RealOperand) {
      attributes.set(setting.in_op, static_cast<float>(fixed_real(b.in(next++))));
    } else if (Attribute value = op_value(b, setting); !setting.in_op.empty()) {
      attributes.set(setting.in_op, std::move(value));
    }
  }
  return b.unfolded(row.op, operands, std::move(attributes), b.node().outputs().size());
}

}  // namespace

Mapping written(std::string_view op, std::string_view layers, Rule rule, std::string_view limits) {
  return {.op = op, .layer = layers, .write = rule, .write_limits = limits, .way = Mapping::ToLayer};
}

Mapping read(std::string_view layer, std::string_view ops, Rule rule, std::string_view limits) {
  return {.op = ops, .layer = layer, .read = rule, .read_limits = limits, .way = Mapping::FromLayer};
}

Setting numpy_broadcast() {
  return {"", "auto_broadcast", Setting::Choice, "numpy", {{"", "numpy"}, {"", "none"}, {"", "explicit"}}};
}

const Table& table() {
  static const Table rows = [] {
    Table all;
    for (const auto add : {add_elementwise, add_activations, add_shapes, add_indexing, add_rearranging, add_generators,
                           add_reductions, add_products, add_windows, add_normalizations, add_resampling, add_signals,
                           add_quantization, add_recurrences}) {
      add(all);
    }
    for (Mapping& row : all) {
      if (!row.write) row.write = one_to_one;
      if (!row.read) row.read = one_to_one;
    }
    return all;
  }();
  return rows;
}

const Mapping* find_mapping(Name op) {
  static const auto index = [] {
    std::unordered_map<Name, const Mapping*> rows;
    const auto enter = [&](Name name, const Mapping& row) {
      if (!rows.emplace(name, &row).second) throw std::logic_error(str("{} is mapped twice", name));
    };
    for (const Mapping& row : table()) {
      if (row.way != Mapping::FromLayer) enter(row.op, row);
      if (row.way != Mapping::ToLayer) enter(layer_op(row.layer), row);
    }
    return rows;
  }();
  const auto found = index.find(op);
  return found == index.end() ? nullptr : found->second;
}

Values twin(Builder& b, const Values& operands, Attributes more) {
  const Mapping& row = *find_mapping(b.node().op());
  return is_layer(b.node()) ? twin_op(b, row, operands, std::move(more))
                            : twin_layer(b, row, operands, std::move(more));
}

Results one_to_one(Builder& b) {
  Values operands = b.node().operands();
  if (is_layer(b.node())) {
    const auto count = std::ranges::count_if(find_mapping(b.node().op())->settings, is_operand);
    require(count < std::ssize(operands), "it has too few operands");
    operands.resize(operands.size() - count);
  }
  return twin(b, operands);
}

Results by_definition(Builder& b) { return by_amended_definition(b, nullptr); }

Results by_amended_definition(Builder& b, void (*amend)(Builder&, const Node&, const Values&, Values&)) {
  return follow_function_body(b.node(), [&](const Node& node, const Values& operands) {
    Values made = node.is("Constant") ? Values{b.constant(node.attribute<Tensor>("value"))}
                                      : b.ops(node.op(), operands, node.attributes(), node.outputs().size());
    if (amend) amend(b, node, operands, made);
    return made;
  });
}

}  // namespace regraft::openvino
