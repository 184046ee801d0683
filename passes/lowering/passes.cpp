#include "regraft/core/forbidding.h"
#include "regraft/passes/lowering/family.h"
#include "regraft/passes/lowering/table.h"

namespace regraft::passes {
namespace lowering {
namespace {

Outcome lower_where_needed(const Lowering& way, Node& node, Patch& patch) {
  if (node.is("Constant") || !must_go(node, patch.target())) return declined();
  const Values results = Builder(node, patch).run(way);
  if (results.empty()) return declined();
  for (size_t k = 0; k < results.size(); ++k) {
    if (results[k]) patch.replace(node.output(k), results[k]);
  }
  patch.erase(node);
  return applied();
}

}  // namespace

Rewrite to_rewrite(const Lowering& lowering) {
  return {std::string(lowering.name), lowering.ops, std::bind_front(lower_where_needed, lowering)};
}

const Table& all_lowerings() {
  static const Table table = [] {
    Table all{constant_operands()};
    for (const auto family : {attention_lowerings, elementwise_lowerings, indexing_lowerings, norm_lowerings,
                              product_lowerings, quantization_lowerings, reduction_lowerings, sampling_lowerings,
                              scatter_lowerings, shape_lowerings, window_lowerings, fallbacks}) {
      all.append_range(family());
    }
    return all;
  }();
  return table;
}

}  // namespace lowering

namespace {

std::vector<Rewrite> rewrites_of(const lowering::Table& table) {
  std::vector<Rewrite> rewrites;
  for (const lowering::Lowering& way : table) rewrites.push_back(to_rewrite(way));
  return rewrites;
}

}  // namespace

Pass upgrade_ops() {
  return {.name = std::string(kUpgradeOps),
          .summary = "Replace the ops of an older opset whose meaning has changed",
          .group = std::string(kLegalizeGroup),
          .rewrites = [](const PassOptions&) { return rewrites_of(lowering::upgrades()); }};
}

Pass lower_ops() {
  return {.name = std::string(kLowerOps),
          .summary = "Compute by other ops what the target lacks or the user forbids",
          .group = std::string(kLegalizeGroup),
          .after = {"legalize-recurrent-ops", "legalize-sequences", "lower-control-flow"},
          .rewrites = [](const PassOptions&) { return rewrites_of(lowering::all_lowerings()); }};
}

}  // namespace regraft::passes
