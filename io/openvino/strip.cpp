#include "regraft/io/openvino/strip.h"

#include "regraft/io/openvino/graph_reader.h"
#include "regraft/io/openvino/vocabulary.h"

namespace regraft::openvino {
namespace {

void strip_entries(Metadata& metadata, bool (*stays)(pugi::xml_node entry)) {
  const auto is_xml = [](const std::string& name) {
    return name.starts_with(key::kRuntimeInfo) || name == key::kLayerInfo;
  };
  for (auto& [name, text] : metadata) {
    pugi::xml_document document;
    if (!is_xml(name) || !document.load_buffer(text.data(), text.size())) continue;
    pugi::xml_node info = document.document_element();
    for (pugi::xml_node next = info.first_child(); next;) {
      const pugi::xml_node entry = std::exchange(next, next.next_sibling());
      if (!stays(entry)) info.remove_child(entry);
    }
    text = info.first_child() ? text_of(info) : "";
  }
  std::erase_if(metadata, [&](const auto& entry) { return is_xml(entry.first) && entry.second.empty(); });
}

}  // namespace

void strip_layer_notes(Metadata& metadata) {
  strip_entries(metadata, [](pugi::xml_node entry) {
    return std::string_view(entry.name()) == "attribute" &&
           std::string_view(entry.attribute("name").value()) != "fused_names";
  });
}

void strip_model_notes(Metadata& metadata) {
  strip_entries(metadata, [](pugi::xml_node entry) { return std::string_view(entry.name()) == "runtime_options"; });
}

}  // namespace regraft::openvino
