#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "regraft/io/openvino/ops/builder.h"

// The one table of ops and layers.
namespace regraft::openvino {

// One value for each output of a node. An unused output may have null, or nothing.
struct Results : Values {
  Results(Value* value) : Values{value} {}
  Results(Values values) : Values(std::move(values)) {}
};

// Throws an Error, which gives the reason, for a case that it cannot convert.
using Rule = Results (*)(Builder&);

// An attribute of an op, and where the layer has it.
struct Setting {
  enum Kind {
    Integer,
    Real,
    Flag,
    NegatedFlag,
    Text,
    Choice,          // the op's is a string
    NumberedChoice,  // the op's is an integer
    IntegerOperand,  // the layer takes it as a constant, after the op's operands
    RealOperand,
  };

  // Empty for a Choice that the op lacks: the first is written, and any is read.
  std::string_view in_op;
  std::string_view in_layer;
  Kind kind = Integer;
  // What a layer without it means.
  std::string_view implied;
  // The op's spelling, and the layer's.
  std::vector<std::pair<std::string_view, std::string_view>> choices;
};

// A row with no rule for a direction converts one to one.
struct Mapping {
  enum Way { Both, ToLayer, FromLayer };

  // In a row that goes one way, the result's side only serves the docs.
  std::string_view op;
  std::string_view layer;
  int opset = 1;
  std::vector<Setting> settings;
  Rule write = nullptr;
  Rule read = nullptr;
  // For the docs: what each direction refuses.
  std::string_view write_limits;
  std::string_view read_limits;
  Way way = Both;
};

using Table = std::vector<Mapping>;

Mapping written(std::string_view op, std::string_view layers, Rule rule, std::string_view limits = {});
Mapping read(std::string_view layer, std::string_view ops, Rule rule, std::string_view limits = {});
Setting numpy_broadcast();

void add_elementwise(Table& table);
void add_activations(Table& table);
void add_shapes(Table& table);
void add_indexing(Table& table);
void add_rearranging(Table& table);
void add_generators(Table& table);
void add_reductions(Table& table);
void add_products(Table& table);
void add_windows(Table& table);
void add_normalizations(Table& table);
void add_resampling(Table& table);
void add_signals(Table& table);
void add_quantization(Table& table);
void add_recurrences(Table& table);

const Table& table();
// The row that converts this op, or this layer. Null if there is none.
const Mapping* find_mapping(Name op);

// The node's counterpart by its row, with the settings converted. The operands are those that both have.
Values twin(Builder& b, const Values& operands, Attributes more = {});
Results one_to_one(Builder& b);
// Through the ops that ONNX defines it by.
Results by_definition(Builder& b);
// The same, with each op's results passed through `amend`.
Results by_amended_definition(Builder& b,
                              void (*amend)(Builder&, const Node& op, const Values& operands, Values& results));

}  // namespace regraft::openvino
