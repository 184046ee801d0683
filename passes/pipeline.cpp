#include "regraft/passes/pipeline.h"

#include <algorithm>
#include <filesystem>

#include <nlohmann/json.hpp>

#include "regraft/core/error.h"

namespace regraft {
namespace {

using Json = nlohmann::json;

void check_keys(const Json& object, const Strings& known) {
  require(object.is_object(), "expected an object with {}, found {}", join(known), object.type_name());
  for (const auto& [key, value] : object.items()) {
    if (!std::ranges::contains(known, key)) fail("unknown key '{}'{}", key, suggestion(key, known));
  }
}

Strings names_at(const Json& object, const std::string& key) {
  const Json list = object.value(key, Json::array());
  require(list.is_array() && std::ranges::all_of(list, &Json::is_string), "'{}' must be a list of strings", key);
  return list.get<Strings>();
}

Pipeline::Stage parse_stage(const Json& stage) {
  if (stage.is_string()) return {{stage.get<std::string>()}};
  check_keys(stage, {"passes", "repeat"});
  require(stage.contains("passes"), "a stage needs 'passes'");
  const Json repeat = stage.value("repeat", Json(true));
  require(repeat.is_boolean(), "'repeat' must be true or false");
  return {names_at(stage, "passes"), repeat.get<bool>()};
}

Pipeline parse(const Json& root, const std::filesystem::path& folder) {
  check_keys(root, {"version", "stages", "skip", "plugins", "forbid", "assume", "fold_limit", "opset"});
  require(root.value("version", Json(1)) == 1, "'version' must be 1");
  Pipeline pipeline;
  if (root.contains("stages")) {
    require(root["stages"].is_array(), "'stages' must be a list");
    pipeline.stages.clear();
    for (const Json& stage : root["stages"]) pipeline.stages.push_back(parse_stage(stage));
  }
  pipeline.skip = names_at(root, "skip");
  pipeline.forbidden_ops = names_at(root, "forbid");
  for (const std::string& file : names_at(root, "plugins")) pipeline.plugins.push_back((folder / file).string());
  for (const std::string& text : names_at(root, "assume")) pipeline.assumptions.push_back(parse_assumption(text));
  if (root.contains("fold_limit")) {
    require(root["fold_limit"].is_number_unsigned(), "'fold_limit' must be a whole number of bytes");
    pipeline.options.fold_limit = root["fold_limit"].get<size_t>();
  }
  if (root.contains("opset")) {
    require(root["opset"].is_number_integer(), "'opset' must be a whole number");
    pipeline.opset = root["opset"].get<int64_t>();
  }
  return pipeline;
}

}  // namespace

Pipeline parse_pipeline(std::string_view json, const std::string& path) {
  try {
    return parse(Json::parse(json, nullptr, true, /*ignore_comments=*/true), std::filesystem::path(path).parent_path());
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();
    throw UsageError(str("{}: {}", path, message.substr(message.find("] ") + 2)));
  } catch (const Error& error) {
    throw UsageError(str("{}: {}", path, error.what()));
  }
}

}  // namespace regraft
