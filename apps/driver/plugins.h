#pragma once

#include <functional>
#include <string>
#include <vector>

#include "regraft/core/model.h"
#include "regraft/passes/plugin.h"

// Plugins in files, and in use. docs/plugins.md describes them.
namespace regraft {

using Plugins = std::vector<Plugin>;

// `loaded`, followed by the plugins in the files: .rules, .so or .py. A file is loaded once, however often it is named.
// Errors name the file.
Plugins load_plugins(const Strings& paths, Plugins loaded = {});

// Whether loading the file runs code of its own.
bool is_code_plugin(const std::string& path);

// Fills in the plugin from the .py file that is its name. Until one is set, such files are refused.
void set_python_loader(std::function<void(Plugin& plugin)> loader);

// Plugins at work. While it lives, this thread knows their ops.
class PluginScope {
 public:
  explicit PluginScope(Plugins plugins);

  const Plugins& plugins() const { return plugins_; }
  // The built-in passes and the plugins'.
  Registry registry() const;
  // Notes in the model what a reader without the plugins needs: their ops' result types, and their domains' versions.
  void declare_ops(Model& model) const;

 private:
  Plugins plugins_;
  CustomOpScope ops_;
};

}  // namespace regraft
