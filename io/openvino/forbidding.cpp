#include "regraft/io/openvino/forbidding.h"

#include <algorithm>
#include <ranges>

#include "regraft/core/error.h"
#include "regraft/core/op.h"
#include "regraft/core/schema/schema.h"
#include "regraft/io/openvino/mapping.h"
#include "regraft/io/openvino/vocabulary.h"

namespace regraft::openvino {

Strings forbidden_ops_and_layers(const Strings& names) {
  Strings all;
  for (const std::string& name : names) {
    Strings layers =
        conversions_from_layers() | std::views::transform(&Conversion::source) | std::ranges::to<Strings>();
    const bool is_layer = std::ranges::contains(layers, name);
    if (is_layer) all.push_back(name == "TensorIterator" ? "Scan" : str("{}{}", kLayerPrefix, name));
    if (name.contains("::") || is_known_op(name)) {
      all.push_back(name);
    } else if (!is_layer) {
      layers.append_range(schema_names());
      std::ranges::sort(layers);
      layers.erase(std::ranges::unique(layers).begin(), layers.end());
      throw UsageError(str("unknown op or layer '{}'{}", name, suggestion(name, layers)));
    }
  }
  return all;
}

}  // namespace regraft::openvino
