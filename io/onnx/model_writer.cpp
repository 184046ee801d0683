// A model's own fields, and its files.
#include <charconv>
#include <filesystem>

#include "regraft/core/refusals.h"
#include "regraft/io/onnx/graph_writer.h"
#include "regraft/io/onnx/notes.h"
#include "regraft/io/output_file.h"

namespace regraft::onnx_io {
namespace {

void refuse_inexpressible(const Graph& graph, const OnnxTarget& target) {
  // Each body takes three messages, and the innermost's sizes six more.
  constexpr int kDeepestBody = (kDeepestMessage - 6) / 3;
  const std::string refusals = list_refusals(graph, [&](const Node& node) -> Objection {
    if (!node.bodies().empty() && node.graph().depth() >= kDeepestBody)
      return str("its body is nested more than {} deep, which protobuf does not read", kDeepestBody);
    return target.cannot_write(node);
  });
  require(refusals.empty(), "ONNX cannot hold these nodes:{}", refusals);
}

// For a model whose fields, other than the graph, are all in place.
int64_t lowest_ir_version(const onnx::ModelProto& proto) {
  int64_t version = proto.configuration_size() > 0 ? 11 : proto.training_info_size() > 0 ? 7 : 0;
  for (const auto& import : proto.opset_import()) {
    constexpr int64_t kByMlOpset[] = {3, 3, 6, 8, 9, 10};
    if (import.domain() == "ai.onnx.ml")
      version = std::max(version, kByMlOpset[std::clamp<int64_t>(import.version(), 0, 5)]);
  }
  for (const auto& function : proto.functions()) {
    const int64_t needed = !function.overload().empty() || function.value_info_size() > 0 ? 10
                           : function.attribute_proto_size() > 0 ? 9
                                                                 : kFirstIrVersionWithFunctions;
    version = std::max(version, needed);
  }
  return version;
}

void restore_model_notes(const Metadata& metadata, onnx::ModelProto& proto) {
  for (const auto& [name, text] : metadata) {
    if (name == key::kProducer) proto.set_producer_name(text);
    if (name == key::kProducerVersion) proto.set_producer_version(text);
    if (name == key::kDomain) proto.set_domain(text);
    if (name != key::kModelVersion) continue;
    int64_t version = 0;
    require(std::from_chars(text.data(), text.data() + text.size(), version).ec == std::errc(),
            "'{}' is not a model version", text);
    proto.set_model_version(version);
  }
  restore_notes(metadata, proto);
}

Opsets imports(const Model& model, const WriteContext& context) {
  Opsets opsets = model.opsets;
  if (opsets.empty() || context.domains.contains("")) opsets[""] = context.target.opsets().at("");
  for (const std::string& domain : context.domains)
    opsets.try_emplace(domain, std::max<int64_t>(newest_opset(domain), 1));
  return opsets;
}

}  // namespace

Rope encode_model(const Model& model, const WriteOptions& options, TensorSink& tensors) {
  OnnxTarget target(model);
  target.forbidden_ops = options.forbidden_ops;
  refuse_inexpressible(*model.graph, target);
  const bool keeps_constant_nodes = options.keep_spelling && !std::ranges::contains(options.forbidden_ops, "Constant");
  WriteContext context{target, tensors, Names(*model.graph, keeps_constant_nodes)};
  Rope graph = GraphWriter(context, *model.graph).write_whole();

  onnx::ModelProto proto;
  for (const auto& [domain, version] : imports(model, context)) {
    onnx::OperatorSetIdProto& import = *proto.add_opset_import();
    import.set_domain(domain);
    import.set_version(version);
  }
  restore_model_notes(model.metadata, proto);
  const int64_t needed =
      std::max({context.ir_version, first_ir_version_with_opset(target.opsets().at("")), lowest_ir_version(proto)});
  proto.set_ir_version(std::max<int64_t>(target.ir_version().value_or(needed), 4));
  Rope encoded;
  append_fields(encoded, proto);
  append_field(encoded, proto.kGraphFieldNumber, std::move(graph));
  return encoded;
}

uint64_t write_binary(const Model& model, const std::string& path, const WriteOptions& options) {
  // Tools that add to a model, as shape inference does, need some room below the limit.
  constexpr uint64_t kLargestWhole = kLargestMessage - (uint64_t{64} << 20);
  const std::string data_path = path + ".data";
  const TensorSink external(std::filesystem::path(data_path).filename());
  const bool was_external = has(model.metadata, key::kExternalData);
  TensorSink tensors = was_external ? external : TensorSink();
  Rope encoded = encode_model(model, options, tensors);
  if (!was_external && encoded.size() > kLargestWhole) encoded = encode_model(model, options, tensors = external);
  require(encoded.size() <= kLargestMessage, "the model is over 2 GB even without its weights");

  const Rope& data = tensors.external_data();
  if (data.size() > 0) {
    protect_source(options, path, data_path);
    return write_with_weights(path, encoded, data_path, data);
  }
  OutputFile file(path);
  file.write(encoded);
  file.commit();
  return encoded.size();
}

}  // namespace regraft::onnx_io
