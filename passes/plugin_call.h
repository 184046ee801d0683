#pragma once

#include <exception>

#include "regraft/core/error.h"
#include "regraft/passes/plugin.h"

namespace regraft {

// Runs a plugin's code. An Error passes, since it is how a rewrite declines and an op refuses its operands. Anything
// else becomes a PluginError, in which `what()` says what was running.
template <class What, class Action>
auto call_plugin(const std::string& plugin, const What& what, const Action& action) {
  const auto failure = [&](const char* cause) {
    return PluginError(str("plugin {}: {} failed: {}", plugin, what(), cause));
  };
  try {
    return action();
  } catch (const Error&) {
    throw;
  } catch (const PluginError&) {
    throw;
  } catch (const std::exception& error) {
    std::throw_with_nested(failure(error.what()));
  } catch (...) {
    std::throw_with_nested(failure("it threw something that is no std::exception"));
  }
}

}  // namespace regraft
