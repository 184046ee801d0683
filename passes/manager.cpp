#include "regraft/passes/manager.h"

#include <algorithm>
#include <chrono>
#include <unordered_map>

#include "regraft/core/custom_op.h"
#include "regraft/core/error.h"
#include "regraft/core/forbidding.h"
#include "regraft/core/op.h"
#include "regraft/core/refusals.h"
#include "regraft/core/schema/schema.h"
#include "regraft/passes/conditional/family.h"
#include "regraft/passes/lowering/family.h"

namespace regraft {
namespace {

constexpr std::string_view kDefault = "default";

struct Entry {
  const Pass* pass;
  Rewrite rewrite;

  bool is_among(const Strings& names) const {
    return std::ranges::any_of(names, [&](const std::string& name) {
      return name == pass->name || name == rewrite.name || (name == kDefault && pass->is_default);
    });
  }
};

std::vector<Entry> all_rewrites(const Registry& registry, const PassOptions& options) {
  std::vector<Entry> entries;
  std::unordered_map<std::string, const Pass*> owners;
  for (const Pass* pass : registry.ordered()) {
    for (Rewrite& rewrite : pass->rewrites(options)) {
      if (const auto [owner, is_new] = owners.try_emplace(rewrite.name, pass); !is_new) {
        throw UsageError(
            str("passes '{}' and '{}' both have a rule '{}'", owner->second->name, pass->name, rewrite.name));
      }
      entries.push_back({pass, std::move(rewrite)});
    }
  }
  return entries;
}

// In one worklist, order only settles who wins a node, and a pattern of two nodes loses to whatever rewrites the first.
// Built-in passes are written for that. Around a plugin's pass, all that comes earlier finishes first.
bool must_finish_before(const Pass& earlier, const Pass& next) {
  return &earlier != &next && (!earlier.plugin.empty() || (!next.plugin.empty() && !next.after.empty()));
}

std::vector<std::vector<Rewrite>> groups_of(std::span<const Entry* const> entries) {
  Strings names;
  std::vector<std::vector<Rewrite>> groups;
  for (const Entry* entry : entries) {
    if (!std::ranges::contains(names, entry->pass->group)) names.push_back(entry->pass->group);
    groups.resize(names.size());
    groups[std::ranges::find(names, entry->pass->group) - names.begin()].push_back(entry->rewrite);
  }
  return groups;
}

void check_names(const Strings& names, const std::vector<Entry>& entries, const Registry& registry) {
  Strings known{std::string(kDefault)};
  for (const Pass* pass : registry.ordered()) known.push_back(pass->name);
  for (const Entry& entry : entries) known.push_back(entry.rewrite.name);
  for (const std::string& name : names) {
    if (std::ranges::contains(known, name)) continue;
    const std::string nearest = suggestion(name, known);
    throw UsageError(
        str("unknown pass or rule '{}'{}", name, nearest.empty() ? "; `regraft passes` lists them" : nearest));
  }
}

std::vector<Name> checked_ops(const Strings& names) {
  for (const std::string& name : names) {
    if (!name.contains("::") && !is_known_op(name)) {
      throw UsageError(str("unknown op '{}'{}", name, suggestion(name, schema_names())));
    }
  }
  return {names.begin(), names.end()};
}

// Until legalization, a loop may have any ports, and regraft's own ops may stand: each can be lowered.
class BeforeLegalization final : public Target {
 public:
  explicit BeforeLegalization(const Target& target) : Target(target), target_(target) {
    std::erase_if(forbidden_ops, [](Name op) { return op == "Loop" || op == "Scan"; });
  }

  Objection cannot_express(const Node& node) const override {
    const Name op = node.op();
    const bool is_lowered_later = op == "Loop" || (find_op(op) && !find_schema(op) && !CustomOpScope::find(op));
    return is_lowered_later ? std::nullopt : target_.cannot_express(node);
  }
  Objection cannot_run(const Node& node) const override { return target_.cannot_run(node); }

 private:
  const Target& target_;
};

int64_t count_ifs_in_loops(const Graph& graph) {
  int64_t count = 0;
  for_each_node(graph, [&](const Node& node) {
    const Node* owner = node.graph().owner();
    count += owner && owner->is("Loop") && node.is("If");
  });
  return count;
}

// The target for which loops are unrolled. One who forbids Loop has not asked for Scan, unless the model had one.
BeforeLegalization for_unrolling(const Target& target, const Graph& input) {
  BeforeLegalization unrolling(target);
  if (!std::ranges::contains(target.forbidden_ops, "Loop")) return unrolling;
  unrolling.forbidden_ops = target.forbidden_ops;
  if (!has_node(input, [](const Node& node) { return written_op(node) == "Scan"; })) {
    unrolling.forbidden_ops.emplace_back("Scan");
  }
  return unrolling;
}

bool holds_selects(const Target& target) {
  Graph trial;
  return !target.objection(trial.add_node("Select", {}));
}

bool looks_for_selects(const Entry& entry) {
  return !entry.pass->plugin.empty() && (std::ranges::contains(entry.rewrite.roots, "Select") ||
                                         std::ranges::contains(entry.pass->after, passes::kRaiseSelects));
}

// The nodes that must go, and the reasons that the rewrites give for leaving them.
std::string list_remaining(Graph& graph, const Target& target, std::span<const Rewrite> rewrites) {
  if (!has_node(graph, [&](const Node& node) { return must_go(node, target); })) return {};
  std::map<std::string, Strings> reasons;
  const auto note = [&](const RewriteEvent& event) {
    Strings& given = reasons[std::string(event.node)];
    if (!event.reason.empty() && !std::ranges::contains(given, event.reason)) given.emplace_back(event.reason);
  };
  Driver(target, {.on_event = note}).sweep(graph, rewrites);
  return list_refusals(graph, [&](const Node& node) -> Objection {
    if (!must_go(node, target)) return std::nullopt;
    const Strings& given = reasons[describe(node)];
    return str("{}, but {}", *target.objection(node),
               given.empty() ? "regraft knows no other way to compute it" : join(given, "; "));
  });
}

// A group is tried only once the earlier ones have settled, and they settle again after each sweep that changes
// something. The result is a fixed point of them all.
void settle(Driver& driver, Graph& graph, std::span<const std::vector<Rewrite>> groups) {
  if (groups.size() <= 1) {
    if (!groups.empty()) driver.run_to_fixed_point(graph, groups[0]);
    return;
  }
  constexpr int kMaxRounds = 200;
  for (int round = 1;; ++round) {
    const auto before = round % kMaxRounds == 0 ? std::optional(driver.patches_by_rewrite()) : std::nullopt;
    settle(driver, graph, groups.first(groups.size() - 1));
    if (!driver.sweep(graph, groups.back())) return;
    if (before) driver.halt_unsettled(*before);
  }
}

}  // namespace

PassManager::PassManager(const Pipeline& pipeline, const Registry& registry)
    : forbidden_ops_(checked_ops(pipeline.forbidden_ops)), assumptions_(pipeline.assumptions) {
  std::vector<Entry> entries = all_rewrites(registry, pipeline.options);
  check_names(pipeline.skip, entries, registry);
  for (const Pipeline::Stage& stage : pipeline.stages) check_names(stage.names, entries, registry);
  std::erase_if(entries, [&](const Entry& entry) { return entry.is_among(pipeline.skip); });

  for (const Pipeline::Stage& wanted : pipeline.stages) {
    std::vector<const Entry*> chosen;
    for (const Entry& entry : entries) {
      if (entry.pass->group != kLegalizeGroup && entry.is_among(wanted.names)) chosen.push_back(&entry);
    }
    wants_selects_ |= std::ranges::contains(wanted.names, passes::kRaiseSelects) ||
                      std::ranges::any_of(chosen, [](const Entry* entry) { return looks_for_selects(*entry); });
    size_t begin = 0;
    for (size_t end = std::min<size_t>(1, chosen.size()); end <= chosen.size(); ++end) {
      if (end < chosen.size() && !must_finish_before(*chosen[end - 1]->pass, *chosen[end]->pass)) continue;
      stages_.push_back({groups_of(std::span(chosen).first(end).subspan(begin)), wanted.repeat});
      if (!wanted.repeat) begin = end;
    }
  }
  for (const Entry& entry : entries) {
    if (entry.pass->group != kLegalizeGroup) continue;
    legalize_all_.push_back(entry.rewrite);
    if (entry.pass->name == passes::kUpgradeOps) upgrades_.push_back(entry.rewrite);
    if (entry.rewrite.name == passes::kUnrollForbiddenLoop) unroll_.push_back(entry.rewrite);
    if (entry.pass->name == passes::kLowerOps) {
      lowerable_ops_.append_range(entry.rewrite.roots);
    } else {
      legalize_.push_back(entry.rewrite);
    }
  }
}

// A Select that is raised only to be lowered again gains nothing, so the model keeps its own spelling.
std::vector<PassManager::Stage> PassManager::stages_for(const Target& target) const {
  std::vector<Stage> stages = stages_;
  if (wants_selects_ || holds_selects(target)) return stages;
  for (Stage& stage : stages) {
    for (Group& group : stage.groups) {
      std::erase_if(group, [](const Rewrite& rewrite) { return rewrite.name == passes::kRaiseSelects; });
    }
    std::erase_if(stage.groups, [](const Group& group) { return group.empty(); });
  }
  return stages;
}

void PassManager::run_stage(const Stage& stage, Driver& driver, Graph& graph) {
  if (stage.repeat) return settle(driver, graph, stage.groups);
  for (const Group& group : stage.groups) driver.sweep(graph, group);
}

// Layers, sequences, cells and ports may become forbidden ops, if those can be lowered in their turn.
void PassManager::run_lowering(Driver& driver, Graph& graph, Target& target, const Group& rewrites) const {
  const std::vector<Name> forbidden = target.forbidden_ops;
  std::erase_if(target.forbidden_ops, [&](Name op) { return std::ranges::contains(lowerable_ops_, op); });
  driver.set_target(target);
  driver.run_to_fixed_point(graph, rewrites);
  target.forbidden_ops = forbidden;
}

// What needs no forbidden op comes first.
void PassManager::lower_for(Driver& driver, Graph& graph, Target& target) const {
  driver.set_target(target);
  driver.run_to_fixed_point(graph, legalize_all_);
  if (!target.forbidden_ops.empty()) run_lowering(driver, graph, target, legalize_);
}

// Ops are lowered only once the passes have had them whole, and `tidy` then works on their parts. That may make a count
// or an axis constant, and so let more be lowered. True if any node had to go.
bool PassManager::lower(Driver& driver, Graph& graph, Target& lenient, Target& unrolling, const Stage* tidy) const {
  constexpr int kMaxRounds = 8;
  const auto has_to_go = [&](const Node& node) { return !node.is("Constant") && must_go(node, unrolling); };
  int round = 0;
  while (round < kMaxRounds && has_node(graph, has_to_go)) {
    ++round;
    const int64_t before = driver.patch_count();
    lower_for(driver, graph, lenient);
    run_lowering(driver, graph, unrolling, unroll_);
    driver.set_target(lenient);
    if (driver.patch_count() == before) break;
    if (tidy) run_stage(*tidy, driver, graph);
  }
  return round > 0;
}

PassReport PassManager::run(Graph& graph, Target& target, const DriverOptions& options) const {
  target.forbidden_ops.append_range(forbidden_ops_);
  const Assuming assuming(graph, assumptions_);
  BeforeLegalization lenient(target);
  BeforeLegalization unrolling = for_unrolling(target, graph);
  const std::vector<Stage> stages = stages_for(target);
  Driver driver(lenient, options);
  // Passes know only the newest ops.
  const auto is_outdated = [&](const Node& node) { return node.op().text().contains("_v") && must_go(node, target); };
  if (!stages.empty() && has_node(graph, is_outdated)) driver.run_to_fixed_point(graph, upgrades_);
  const auto start = std::chrono::steady_clock::now();
  for (const Stage& stage : stages) run_stage(stage, driver, graph);
  const std::chrono::duration<double> in_stages = std::chrono::steady_clock::now() - start;
  // A run that is stopped early must still be written.
  const bool was_stopped = driver.is_stopped();
  driver.lift_stop();
  const bool has_halted = driver.resume_halted();
  const bool tidies =
      !has_halted && !was_stopped && !stages.empty() && stages.back().repeat && !stages.back().groups.empty();
  const int64_t before = driver.patch_count();
  const bool has_lowered = lower(driver, graph, lenient, unrolling, tidies ? &stages.back() : nullptr);
  const Group& legalize = has_lowered ? legalize_all_ : legalize_;
  driver.set_target(target);
  const int64_t lowered = driver.patch_count();
  // Whether a loop can carry a sequence is settled only now.
  const auto joins_steps = [](const Node& node) { return node.is("ConcatFromSequence") || node.port(Role::Concat); };
  // The guard of a raised layer is made of ops, too.
  const auto becomes_ops = [&](const Node& node) { return joins_steps(node) || node.op().text().starts_with("Total"); };
  const bool lowers_ops = has_lowered || has_node(graph, becomes_ops);
  if (has_lowered && !target.forbidden_ops.empty()) lower_for(driver, graph, target);
  const int64_t inner_ifs = count_ifs_in_loops(graph);
  driver.run_to_fixed_point(graph, legalize);
  // A new guard within a loop may be the same on every trip, so the loop is worth another look.
  if (tidies && !has_lowered && driver.patch_count() > lowered && count_ifs_in_loops(graph) > inner_ifs) {
    driver.set_target(lenient);
    run_stage(stages.back(), driver, graph);
    driver.set_target(target);
    driver.run_to_fixed_point(graph, legalize);
  }
  // Lowered ports leave work for the simplest passes, and lowered ops for any. The target now keeps them from undoing
  // it, but has no say over a loop that it refuses anyway.
  const auto is_stuck = [&](const Node& node) { return node.is("Loop") && must_go(node, target); };
  if (driver.patch_count() > lowered && tidies && !has_node(graph, is_stuck)) {
    const auto& all = stages.back().groups;
    std::vector<Group> groups{all.front(), legalize};
    if (lowers_ops) groups.append_range(std::span(all).subspan(1));
    settle(driver, graph, groups);
  }
  // A rewrite that was halted may be one that the target needs.
  if (driver.resume_halted()) driver.run_to_fixed_point(graph, legalize_all_);
  const std::string forbidden = target.forbidden_ops.empty() ? "" : list_remaining(graph, target, legalize_all_);
  return {driver.patches_by_rewrite(), was_stopped, driver.patch_count() > before,
          driver.warnings(),           forbidden,   in_stages.count()};
}

}  // namespace regraft
