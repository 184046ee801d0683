#include <algorithm>
#include <cstdio>

#include "commands.h"
#include "regraft/core/format.h"
#include "regraft/io/openvino/mapping.h"

namespace regraft::cli {
namespace {

using openvino::Conversion;

std::string as_columns(std::string_view title, const std::vector<Conversion>& conversions) {
  size_t width = 0;
  for (const Conversion& conversion : conversions) width = std::max(width, conversion.source.size());
  std::string text = str("{}\n", title);
  for (const auto& [source, result, limits] : conversions) {
    text += str("  {:<{}}  {}{}\n", source, width, result, limits.empty() ? "" : str("  (refused: {})", limits));
  }
  return text;
}

std::string as_table(std::string_view title, const std::vector<Conversion>& conversions) {
  std::string text = str("## {}\n\n| from | mainly to | refused |\n|---|---|---|\n", title);
  for (const auto& [source, result, limits] : conversions) text += str("| {} | {} | {} |\n", source, result, limits);
  return text;
}

}  // namespace

int list_ops(bool as_markdown) {
  const auto section = as_markdown ? as_table : as_columns;
  const std::string text =
      str("{}{}\n{}",
          as_markdown ? "# Ops that convert\n\n`regraft ops --markdown` prints this page. [OpenVINO IR](openvino.md) "
                        "has the rest.\n\n"
                      : "",
          section("ONNX to OpenVINO IR", openvino::conversions_to_layers()),
          section("OpenVINO IR to ONNX", openvino::conversions_from_layers()));
  std::fputs(text.c_str(), stdout);
  return 0;
}

}  // namespace regraft::cli
