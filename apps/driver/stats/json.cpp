#include <cmath>

#include <nlohmann/json.hpp>

#include "regraft/apps/driver/stats/print.h"

namespace regraft {
namespace {

using StatsJson = nlohmann::ordered_json;

// A number, or else an expression.
StatsJson amount_json(const Amount& amount) {
  constexpr double kLargestInteger = 0x1p63;
  if (!amount.constant() || amount.is_partial()) return (amount.is_bound() ? "<=" : "") + amount.to_string();
  const double number = std::ceil(*amount.constant());
  return number < kLargestInteger ? StatsJson(static_cast<int64_t>(number)) : StatsJson(number);
}

StatsJson with_figures(StatsJson object, const Figures& figures) {
  object["runs"] = amount_json(figures.runs);
  object["parameters"] = figures.parameters;
  object["parameter_bytes"] = figures.parameter_bytes;
  object["multiply_adds"] = amount_json(figures.multiply_adds);
  object["peak_bytes"] = amount_json(figures.peak_bytes);
  return object;
}

StatsJson model_json(const TitledStats& model, bool by_node) {
  const auto sum = [](const Figures& figures) { return with_figures({{"nodes", figures.nodes}}, figures); };
  StatsJson object{{"model", model.title}, {"measured", model.stats.is_measured}, {"total", sum(model.stats.total)}};
  StatsJson& by_op = object["by_op"] = StatsJson::object();
  for (const auto& [op, figures] : model.stats.by_op) by_op[op] = sum(figures);
  if (!by_node) return object;
  StatsJson& nodes = object["by_node"] = StatsJson::array();
  for (const NodeStats& node : model.stats.nodes)
    nodes.push_back(with_figures({{"name", node.name}, {"op", node.op}, {"scope", node.scope}}, node.figures));
  return object;
}

}  // namespace

std::string stats_json(std::span<const TitledStats> models, bool by_node) {
  StatsJson all = StatsJson::array();
  for (const TitledStats& model : models) all.push_back(model_json(model, by_node));
  return (models.size() == 1 ? all[0] : all).dump(2, ' ', false, StatsJson::error_handler_t::replace) + "\n";
}

}  // namespace regraft
