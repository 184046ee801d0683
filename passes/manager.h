#pragma once

#include <map>
#include <string>
#include <vector>

#include "regraft/passes/pipeline.h"
#include "regraft/patterns/driver.h"

namespace regraft {

struct PassReport {
  std::map<std::string, int64_t> patches_by_rewrite;
  // DriverOptions::stop_after cut the run short.
  bool was_stopped = false;
  // Something had to be lowered for the target.
  bool was_legalized = false;
  // For the user: each rule of a plugin whose patches were undone, and why.
  Strings warnings;
  // Where ops are forbidden, a line for each op that had to go but remains, with the reason.
  std::string forbidden_nodes;
  // Spent in the stages, and so without legalization.
  double stage_seconds = 0;
};

// A pipeline with its names resolved, ready to run on any number of graphs.
class PassManager {
 public:
  // Throws a UsageError for an unknown name, with the nearest known ones.
  explicit PassManager(const Pipeline& pipeline, const Registry& registry = builtin_passes());

  // Runs the stages, and then legalizes for the target, which is told of the ops that the pipeline forbids.
  PassReport run(Graph& graph, Target& target, const DriverOptions& options = {}) const;

 private:
  using Group = std::vector<Rewrite>;
  struct Stage {
    std::vector<Group> groups;
    bool repeat = true;
  };

  std::vector<Stage> stages_for(const Target& target) const;
  static void run_stage(const Stage& stage, Driver& driver, Graph& graph);
  void run_lowering(Driver& driver, Graph& graph, Target& target, const Group& rewrites) const;
  void lower_for(Driver& driver, Graph& graph, Target& target) const;
  bool lower(Driver& driver, Graph& graph, Target& lenient, Target& unrolling, const Stage* tidy) const;

  std::vector<Stage> stages_;
  // The user has asked for Selects to be raised, or a plugin looks for them.
  bool wants_selects_ = false;
  Group upgrades_;
  Group unroll_;
  Group legalize_;
  // The same with the lowerings of single ops, which most runs have no use for.
  Group legalize_all_;
  std::vector<Name> lowerable_ops_;
  std::vector<Name> forbidden_ops_;
  std::vector<Assumption> assumptions_;
};

}  // namespace regraft
