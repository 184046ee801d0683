#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "regraft/core/graph.h"

// The words of OpenVINO IR, and what stands for them in a Model.
namespace regraft::openvino {

// Keys of Metadata.
namespace key {
// Of a model, a layer or an output port: XML, as it was read.
inline constexpr std::string_view kRuntimeInfo = "openvino.rt_info";
// Every name of a tensor, as the file lists them.
inline constexpr std::string_view kNames = "openvino.names";
// Of an input or an output: the name and the rt_info of its Parameter or Result.
inline constexpr std::string_view kLayerName = "openvino.layer";
inline constexpr std::string_view kLayerInfo = "openvino.layer_rt_info";
// On the Where that makes a negative count unlimited.
inline constexpr std::string_view kSignedCount = "openvino.signed_count";
// On a Loop or an If that was such a layer: what OpenVINO made of it is all that is owed.
inline constexpr std::string_view kAsRead = "openvino.as_read";
// On a Loop whose count is never more than the length of its slices.
inline constexpr std::string_view kCountFits = "openvino.count_fits";
// On the parameter of a Slice port that is about to be written: its axis, counted from the front.
inline constexpr std::string_view kSliceAxis = "openvino.slice_axis";
// On the output of a Concat port that is about to be written: the width of each step.
inline constexpr std::string_view kPartSize = "openvino.part_size";

// The rt_info of an input port. Another type of layer may number its ports differently.
std::string input_info(std::string_view layer_type, size_t port);
}  // namespace key

inline constexpr std::string_view kLayerPrefix = "openvino::";
// The attribute that holds a `version` from <data>, since "version" is the opset of the layer.
inline constexpr std::string_view kOwnVersion = "data.version";

// From either spelling, "f32" or "FP32". The types that only OpenVINO has are numbered from 1000.
// Throws an Error for any other word.
ElementType element_type_spelt(std::string_view word);
bool has_spelling(ElementType type);
// "f32", as in <data>, and "FP32", as in <port>. Both throw an Error if IR lacks the type.
std::string_view spelling_of(ElementType type);
std::string_view precision_of(ElementType type);
// As bit_width, with the types that only OpenVINO has.
int stored_width(ElementType type);

// Throws an Error that names `what`.
int64_t parse_integer(std::string_view text, std::string_view what);
// "2,?,1..8", or nothing for "...". A size with a range is a symbol named after `owner`.
std::optional<Shape> parse_shape(std::string_view text, std::string_view owner = {});
std::string spell_shape(const std::optional<Shape>& shape);

// A list of tensor names.
Strings split_names(std::string_view list);
std::string join_names(const Strings& names);

bool equal_ignoring_case(std::string_view a, std::string_view b);

}  // namespace regraft::openvino
