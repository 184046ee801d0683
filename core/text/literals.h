#pragma once

#include "regraft/core/attributes.h"
#include "regraft/core/graph.h"
#include "regraft/core/text/lexer.h"

// The literals that graphs and rules share. spell.h writes them.
namespace regraft {

// 3  -3
int64_t parse_integer(Lexer& lexer);

// f32  f32[batch,?,8]  f32[*]  seq<f32[4]>  optional<i64>  map<string,f32>  sparse<f32[4]>  any
// A bare element type is a scalar, and [*] is an unknown rank. A dimension that is an expression reads as unknown.
bool starts_type(Lexer& lexer);
Type parse_type(Lexer& lexer);

// f32{0.5}  i64[2]{1, -1}  bool{true}  f32[2,2]{0} (all alike)  f16[1]{bits "007e"}
bool starts_tensor(Lexer& lexer);
Tensor parse_tensor(Lexer& lexer);

// 1  0.5  "text"  [1, 2]  [0.5]  ["a"]  floats[]  strings[]  a tensor  type f32[2]  encoded "..."
// A bare element type is its number, as in Cast(x, to=f16).
bool starts_attribute(Lexer& lexer);
Attribute parse_attribute(Lexer& lexer);

// What may follow a port's values: ", axis=1", ", reverse", ", vector".
PortSpec parse_port_options(Lexer& lexer, Role role);

}  // namespace regraft
