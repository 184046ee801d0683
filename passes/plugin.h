#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "regraft/core/custom_op.h"
#include "regraft/passes/registry.h"
#include "regraft/patterns/rules.h"

namespace regraft {

// A plugin's own code threw. The message names the plugin and the rewrite or op, and the original exception is nested
// in it. It is no Error, so that nothing takes it for declining.
class PluginError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// What one plugin adds, whatever it is written in. Filling one in changes nothing else.
class Plugin {
 public:
  // The name is for messages: the path of its file, if it has one.
  explicit Plugin(std::string name) : name_(std::move(name)) {}

  void add_pass(Pass pass);
  // A pass of these rewrites. `pass.rewrites` is not read.
  void add_pass(Pass pass, std::vector<Rewrite> rewrites);
  // The text of a rule file. Unless the text names its pass, that is named after `file`, which errors name too.
  void add_rules(std::string_view text, const std::string& file);
  void add_op(CustomOp op);
  // The version at which a result imports the domain. It is 1 otherwise.
  void set_opset(const std::string& domain, int64_t version);

  const std::string& name() const { return name_; }
  const std::vector<Pass>& passes() const { return passes_; }
  // Those that came as text.
  const std::vector<Rule>& rules() const { return rules_; }
  const std::vector<CustomOp>& ops() const { return ops_; }
  const std::map<std::string, int64_t>& opsets() const { return opsets_; }

 private:
  std::string name_;
  std::vector<Pass> passes_;
  std::vector<Rule> rules_;
  std::vector<CustomOp> ops_;
  std::map<std::string, int64_t> opsets_;
};

}  // namespace regraft
