// StringConcat and StringSplit.
#include <algorithm>

#include "regraft/core/ops/structure/mover.h"
#include "regraft/core/ops/structure/parts.h"
#include "regraft/core/ops/structure/support.h"

namespace regraft::ops {
namespace {

void infer_string_concat(const Node& node, std::span<Facts> out) {
  out[0].type = Type::tensor(ElementType::String);
  const auto& left = required_operand(node, 0).shape();
  const auto& right = required_operand(node, 1).shape();
  if (left && right) out[0].type.shape = broadcast(*left, *right);
}

std::vector<Data> run_string_concat(const Call& call) {
  const Ints shape = fixed(broadcast(shape_of(call.tensor(0)), shape_of(call.tensor(1))));
  const Tensor left = broadcast_to(call, call.tensor(0), shape);
  const Tensor right = broadcast_to(call, call.tensor(1), shape);
  call.budget().allow_bytes(left.byte_size() + right.byte_size());
  Strings joined = left.strings();
  for (size_t k = 0; k < joined.size(); ++k) joined[k] += right.strings()[k];
  return {Tensor::from_strings(shape, std::move(joined))};
}

void infer_string_split(const Node& node, std::span<Facts> out) {
  require(out.size() == 2, "it must have two outputs");
  const auto& input = required_operand(node, 0).shape();
  out[0].type = Type::tensor(ElementType::String, input);
  out[1].type = Type::tensor(ElementType::I64, input);
  if (input) out[0].type.shape->push_back(Dim::unknown());
}

// With no delimiter, runs of spaces separate the pieces, and those at either end are dropped.
Strings pieces_of(std::string_view text, std::string_view delimiter, int64_t most_splits) {
  const auto trim = [&] {
    if (!delimiter.empty()) return;
    text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
    text = text.substr(0, text.find_last_not_of(' ') + 1);
  };
  const std::string_view separator = delimiter.empty() ? " " : delimiter;
  Strings pieces;
  trim();
  if (text.empty()) return pieces;
  for (size_t end = text.find(separator); end != text.npos && std::ssize(pieces) < most_splits;
       end = text.find(separator)) {
    pieces.emplace_back(text.substr(0, end));
    text.remove_prefix(end + separator.size());
    trim();
  }
  pieces.emplace_back(text);
  return pieces;
}

// ONNX Runtime and the spec's reference differ on other white space, on the ends of the last piece, and on whether an
// empty string has a piece.
bool splits_portably(std::string_view text, std::string_view delimiter, int64_t most_splits) {
  if (most_splits < 0) return false;
  if (!delimiter.empty()) return !text.empty();
  const auto is_printable = [](char letter) { return letter >= ' ' && letter <= '~'; };
  return std::ranges::all_of(text, is_printable) && (!text.ends_with(' ') || most_splits >= std::ssize(text));
}

std::vector<Data> run_string_split(const Call& call) {
  const Tensor& input = call.tensor(0);
  const auto delimiter = call.node().attributes().get_or<std::string>("delimiter", "");
  const int64_t most_splits = call.node().attributes().get_or("maxsplit", std::numeric_limits<int64_t>::max());
  call.budget().spend(static_cast<int64_t>(input.byte_size()));
  std::vector<Strings> rows;
  Ints counts;
  for (const std::string& text : input.strings()) {
    if (!splits_portably(text, delimiter, most_splits)) call.not_portable("how to split this string");
    counts.push_back(std::ssize(rows.emplace_back(pieces_of(text, delimiter, most_splits))));
  }
  Ints shape = input.shape();
  shape.push_back(counts.empty() ? 0 : std::ranges::max(counts));
  reserve_work(call, element_count(shape), sizeof(std::string));
  Strings table(element_count(shape));
  for (int64_t k = 0; k < std::ssize(rows); ++k) std::ranges::move(rows[k], table.begin() + k * shape.back());
  return {Tensor::from_strings(std::move(shape), std::move(table)), Tensor::of(input.shape(), counts)};
}

}  // namespace

void add_string_ops(Definitions& all) {
  all.push_back({"StringConcat", infer_string_concat, run_string_concat});
  all.push_back({"StringSplit", infer_string_split, run_string_split});
}

}  // namespace regraft::ops
