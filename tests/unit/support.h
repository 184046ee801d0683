#pragma once

#include <string>
#include <string_view>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "regraft/core/error.h"
#include "regraft/core/text/text.h"

namespace regraft {

// The value of this name, at any depth.
inline Value* value_named(const Model& model, std::string_view name) {
  Value* found = nullptr;
  const auto look = [&](std::span<Value* const> values) {
    for (Value* value : values) found = !found && value->name == name ? value : found;
  };
  look(model.graph->parameters());
  for_each_node(*model.graph, [&](const Node& node) {
    look(node.outputs());
    for (const auto& body : node.bodies()) look(body->parameters());
  });
  if (!found) fail("the test's graph has no value '{}'", name);
  return found;
}

// The message of the Error that `action` throws.
template <class Action>
std::string error_of(Action action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

}  // namespace regraft
