#pragma once

// All that a C++ plugin usually needs. docs/plugins.md shows one.

#include "regraft/core/control_flow.h"
#include "regraft/core/evaluate.h"
#include "regraft/passes/building.h"
#include "regraft/passes/plugin.h"
#include "regraft/patterns/matcher.h"
#include "regraft/stamp.h"

// Starts the function that fills in the plugin. A library has one:
//
//   REGRAFT_PLUGIN(plugin) { plugin.add_pass({.name = "mine"}, {{"my-rule", {"Add"}, my_rule}}); }
#define REGRAFT_PLUGIN(plugin)                                                                                    \
  extern "C" [[gnu::visibility("default")]] const char regraft_plugin_stamp[] = REGRAFT_STAMP_MARK REGRAFT_STAMP; \
  extern "C" [[gnu::visibility("default")]] void regraft_fill_plugin(                                             \
      regraft::Plugin& plugin)  // NOLINT(bugprone-macro-parentheses)
