#include "regraft/passes/plugin.h"

#include <filesystem>
#include <ranges>

#include "regraft/core/evaluate.h"
#include "regraft/passes/plugin_call.h"
#include "regraft/patterns/defined_op.h"
#include "regraft/patterns/rule_set.h"

namespace regraft {
namespace {

Rewrite guarded(Rewrite rewrite, const std::string& plugin) {
  require(!rewrite.name.empty() && rewrite.apply, "plugin {}: a rewrite needs a name and a function", plugin);
  rewrite.plugin = plugin;
  rewrite.apply = [plugin, name = rewrite.name, apply = std::move(rewrite.apply)](Node& node, Patch& patch) {
    return call_plugin(
        plugin, [&] { return str("rule '{}' at {}", name, describe(node)); }, [&] { return apply(node, patch); });
  };
  return rewrite;
}

template <class Result, class... Parameters>
void guard(std::function<Result(Parameters...)>& function, const std::string& plugin, std::string what) {
  if (!function) return;
  function = [plugin, what = std::move(what), inner = std::move(function)](Parameters... arguments) {
    return call_plugin(plugin, [&] { return what; }, [&] { return inner(arguments...); });
  };
}

}  // namespace

void Plugin::add_pass(Pass pass) {
  require(!pass.name.empty() && pass.rewrites, "a pass needs a name and rewrites");
  require(pass.name != "default", "a pass cannot be named 'default', which stands for the usual set");
  pass.plugin = name_;
  if (pass.summary.empty()) pass.summary = str("The rules of {}", name_);
  guard(pass.rewrites, name_, str("pass '{}'", pass.name));
  pass.rewrites = [plugin = name_, inner = std::move(pass.rewrites)](const PassOptions& options) {
    std::vector<Rewrite> rewrites = inner(options);
    for (Rewrite& rewrite : rewrites) rewrite = guarded(std::move(rewrite), plugin);
    return rewrites;
  };
  passes_.push_back(std::move(pass));
}

void Plugin::add_pass(Pass pass, std::vector<Rewrite> rewrites) {
  pass.rewrites = [rewrites = std::move(rewrites)](const PassOptions&) { return rewrites; };
  add_pass(std::move(pass));
}

void Plugin::add_rules(std::string_view text, const std::string& file) {
  const RuleSet set = parse_rule_set(text, file);
  const std::string stem = std::filesystem::path(file).stem();
  require(!set.passes.empty() || !set.ops.empty(), "{}: there is no rule; one starts with 'rule NAME'", file);
  for (const RuleSet::Pass& pass : set.passes) {
    rules_.append_range(pass.rules);
    // A rule that only matches is an error only once it is to be run.
    add_pass({.name = pass.name.empty() ? stem : pass.name,
              .summary = pass.summary,
              .after = pass.after,
              .before = pass.before,
              .rewrites = [rules = pass.rules](const PassOptions&) {
                return std::ranges::to<std::vector>(std::views::transform(rules, to_rewrite));
              }});
  }
  for (const auto& [domain, version] : set.opsets) set_opset(domain, version);
  for (const Rule& meaning : set.ops) {
    add_op(op_defined_by(meaning));
    const Rewrite lowering = lowering_of(meaning);
    add_pass({.name = lowering.name,
              .summary = str("Replace {} with what it means, where the target does not take it", meaning.name),
              .group = std::string(kLegalizeGroup)},
             {lowering});
  }
}

void Plugin::add_op(CustomOp op) {
  require(op.op.text().contains("::"), "the op {0} needs a domain, as in com.example::{0}", op.op);
  require(op.infer, "the op {} needs a function that infers its results", op.op);
  guard(op.infer, name_, str("the inference of {}", op.op));
  guard(op.kernel, name_, str("the kernel of {}", op.op));
  guard(op.cost, name_, str("the cost of {}", op.op));
  ops_.push_back(std::move(op));
}

void Plugin::set_opset(const std::string& domain, int64_t version) {
  require(!domain.empty() && domain != "ai.onnx", "a plugin cannot choose the standard opset");
  require(version >= 1, "an opset's version is at least 1");
  opsets_[domain] = version;
}

}  // namespace regraft
