// ONNX's text syntax, through libonnx's parser and printer. The printer rounds floats and skips some element types and
// fields, so it is helped along, and what it prints is read back before it is trusted.
#include <cctype>
#include <clocale>
#include <locale>
#include <sstream>

#include <google/protobuf/util/message_differencer.h>
#include <onnx/defs/parser.h>
#include <onnx/defs/printer.h>

#include "regraft/core/error.h"
#include "regraft/core/limits.h"
#include "regraft/core/schema/proto.h"
#include "regraft/io/onnx/graph_reader.h"
#include "regraft/io/onnx/graph_writer.h"

namespace regraft::onnx_io {
namespace {

namespace pb = google::protobuf;

// libonnx's parser recurses without a limit.
void limit_nesting(std::string_view text) {
  int depth = 0;
  for (size_t k = 0; k < text.size(); ++k) {
    if (text[k] == '#') k = std::min(text.find('\n', k), text.size() - 1);
    if (text[k] == '"') {
      for (++k; k < text.size() && text[k] != '"'; ++k) k += text[k] == '\\';
    } else if (text[k] == '(' || text[k] == '{') {
      require(++depth <= kMaxTextNesting, "its brackets are nested too deeply");
    } else if (text[k] == ')' || text[k] == '}') {
      --depth;
    }
  }
}

// libonnx's parser reads floats in the thread's locale, and would stop at the point where that has decimal commas.
class PlainLocale {
 public:
  PlainLocale() = default;
  PlainLocale(const PlainLocale&) = delete;
  PlainLocale& operator=(const PlainLocale&) = delete;
  ~PlainLocale() { freelocale(uselocale(before_)); }

 private:
  locale_t before_ = uselocale(newlocale(LC_ALL_MASK, "C", nullptr));
};

void parse(const std::string& text, onnx::ModelProto& proto) {
  limit_nesting(text);
  require(!text.contains('\0'), "ONNX's text syntax has no place for a zero byte");
  std::string fault;
  try {
    const PlainLocale plain;
    onnx::OnnxParser parser(text.c_str());
    const auto status = parser.Parse(proto);
    if (status.IsOK()) return;
    fault = status.ErrorMessage();
  } catch (const std::exception& error) {
    fault = str("a number or a name cannot be read ({})", error.what());
  }
  // The parser quotes the whole line, which may hold a whole tensor.
  constexpr size_t kLongest = 400;
  if (fault.size() > kLongest) fault.replace(kLongest / 2, fault.size() - kLongest, " ... ");
  throw Error(fault.erase(fault.find_last_not_of(".\n") + 1));
}

// The parser takes any other name of a body for a string or a type.
void make_identifier(std::string& name) {
  std::ranges::replace_if(name, [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
  const bool is_type = onnx::PrimitiveTypeNameMap::IsTypeName(name) || name == "seq" || name == "map" ||
                       name == "optional" || name == "sparse_tensor";
  if (is_type || std::isdigit(static_cast<unsigned char>(name[0])) != 0) name.insert(0, "_");
}

// Leaves one encoding of each thing, and none of the remarks that the syntax has no place for.
void normalize(Message& message) {
  auto* tensor = pb::DynamicCastMessage<onnx::TensorProto>(&message);
  if (tensor) {
    onnx::TensorProto raw;
    raw.set_name(tensor->name());
    to_proto(from_proto(*tensor), raw);
    *tensor = std::move(raw);
  }
  if (auto* function = pb::DynamicCastMessage<onnx::FunctionProto>(&message)) function->clear_value_info();
  auto* attribute = pb::DynamicCastMessage<onnx::AttributeProto>(&message);
  if (attribute && attribute->has_g()) make_identifier(*attribute->mutable_g()->mutable_name());
  const bool is_model = pb::DynamicCastMessage<onnx::ModelProto>(&message) != nullptr;
  const pb::Reflection& reflection = *message.GetReflection();
  std::vector<const pb::FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  for (const pb::FieldDescriptor* field : fields) {
    const std::string_view name = field->name();
    const bool is_remark = !is_model && (name == "doc_string" || name == "metadata_props" || name == "denotation");
    const bool is_blank =
        field->type() == field->TYPE_STRING && !field->is_repeated() && reflection.GetString(message, field).empty();
    if (is_remark || is_blank) reflection.ClearField(&message, field);
  }
}

template <class T>
std::string spell_all(const Bytes& bytes) {
  return join(bytes.as<T>(), ",");
}

// As the entries of the typed field that holds such elements: narrow floats by their bits, packed types by the byte.
std::string spell_elements(const Tensor& tensor) {
  using enum ElementType;
  if (tensor.count() == 0) return {};
  const Bytes bytes = tensor.bytes();
  const ElementType type = tensor.type();
  if (type == F32 || type == C64) return spell_all<float>(bytes);
  if (type == F64 || type == C128) return spell_all<double>(bytes);
  if (type == U64) return spell_all<uint64_t>(bytes);
  if (type == F16 || type == BF16) return spell_all<uint16_t>(bytes);
  return is_float(type) || bit_width(type) < 8 ? spell_all<uint8_t>(bytes) : join(tensor.to_ints(), ",");
}

// Each tensor is printed as external data with this key, and then its elements are put in.
constexpr std::string_view kPlaceholder = "regraft.elements";

std::string with_elements(std::string_view text, const std::vector<Tensor>& tensors) {
  const std::string opening = str(R"(["{}": ")", kPlaceholder);
  std::string whole;
  for (size_t start = 0; (start = text.find(opening)) != std::string_view::npos;) {
    const size_t end = text.find(']', start);
    const size_t index = std::strtoul(text.data() + start + opening.size(), nullptr, 10);
    require(index < tensors.size(), "the key '{}' is reserved", kPlaceholder);
    whole += text.substr(0, start);
    whole += "{" + spell_elements(tensors[index]) + "}";
    text.remove_prefix(end + 1);
  }
  return whole += text;
}

// The floats of attributes: exact, short, and never to be taken for integers.
class ExactFloats : public std::num_put<char> {
  iter_type do_put(iter_type out, std::ios_base& /*stream*/, char /*fill*/, double value) const override {
    std::string text = str("{}", static_cast<float>(value));
    if (text.find_first_not_of("-0123456789") == std::string::npos) text += ".0";
    return std::ranges::copy(text, out).out;
  }
};

template <class Proto>
std::string printed(const Proto& proto) {
  std::ostringstream stream;
  stream.imbue(std::locale(std::locale::classic(), new ExactFloats));
  stream << proto;
  return std::move(stream).str();
}

std::string print(onnx::ModelProto proto) {
  std::vector<Tensor> tensors;
  for_each_message(proto, [&](Message& message) {
    auto* tensor = pb::DynamicCastMessage<onnx::TensorProto>(&message);
    if (!tensor || tensor->string_data_size() > 0) return;
    tensors.push_back(from_proto(*tensor));
    tensor->clear_raw_data();
    tensor->set_data_location(onnx::TensorProto::EXTERNAL);
    add_entry(*tensor->mutable_external_data(), kPlaceholder, std::to_string(tensors.size() - 1));
  });
  for (onnx::FunctionProto& function : *proto.mutable_functions()) {
    for (const auto& with_default : function.attribute_proto()) function.add_attribute(printed(with_default));
    function.clear_attribute_proto();
  }
  return with_elements(printed(proto), tensors) + "\n";
}

void check_reads_back(const std::string& text, const onnx::ModelProto& meant) {
  onnx::ModelProto read;
  parse(text, read);
  for_each_message(read, normalize);
  if (read.SerializeAsString() == meant.SerializeAsString()) return;
  std::string report;
  pb::util::MessageDifferencer differencer;
  differencer.ReportDifferencesToString(&report);
  differencer.Compare(meant, read);
  constexpr size_t kLongest = 160;
  fail("it would read back differently ({})", report.substr(0, std::min(report.find('\n'), kLongest)));
}

}  // namespace

Model read_text(const File& file, std::string_view text, const ReadOptions& options) {
  pb::Arena arena;
  auto& proto = *pb::Arena::Create<onnx::ModelProto>(&arena);
  parse(std::string(text), proto);
  return read_model_proto(proto, file, options);
}

std::string print_text(const Model& model, const WriteOptions& options) {
  TensorSink tensors;
  const Rope encoded = encode_model(model, options, tensors);
  try {
    onnx::ModelProto proto;
    require(encoded.size() <= kLargestMessage && proto.ParseFromString(encoded.flattened()), "it is too large");
    for_each_message(proto, normalize);
    std::string text = print(proto);
    check_reads_back(text, proto);
    return text;
  } catch (const Error& error) {
    fail("ONNX's text syntax cannot hold this model, so write it as .onnx: {}", error.what());
  }
}

}  // namespace regraft::onnx_io
