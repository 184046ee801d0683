#pragma once

#include <unordered_map>

#include "handles.h"
#include "regraft/patterns/pattern.h"
#include "regraft/patterns/rules/replacement.h"

// What `op.Add(x, y)` and the like describe, made in a graph.
namespace regraft::python {

// Adds nodes through a patch at once. A term that is met again gives the same node.
class TermMaker {
 public:
  // A trial is for element types alone, so a new port stands for the value that it passes on.
  TermMaker(ScopePointer scope, Patch& patch, bool is_trial = false)
      : scope_(std::move(scope)), patch_(patch), is_trial_(is_trial) {}

  // From a Value, a term, an array, a list of integers, or None. With no graph, a node goes where its operands are.
  Value* make(nb::handle term, Graph* graph, int depth = 0);

 private:
  Node& make_node(nb::handle call, Graph* graph, int depth);

  ScopePointer scope_;
  Patch& patch_;
  bool is_trial_;
  std::unordered_map<PyObject*, std::pair<nb::object, Node*>> made_;
};

// What a rule's function returned, as the `replace` part of a rule, so that it is held to the same conditions.
struct Substitution {
  // With more variables than the pattern has.
  Match match;
  Replacement replacement;
};
// Pairs of a matched value and its term. It tries nodes out in the patch, which must be empty and is left so.
Substitution to_substitution(const ScopePointer& scope, Patch& patch, const Match& match,
                             std::span<const std::pair<Value*, nb::object>> results);

// A patch that Python edits through, until it is finished.
struct Editor {
  Editor(const ScopePointer& scope, Patch& patch);

  ScopePointer scope;
  Patch* patch;
  std::optional<TermMaker> terms;
  unsigned long thread;
  // A step is under way, and may be running an op's inference in Python.
  bool is_busy = false;
  // Unless a driver owns the patch.
  std::shared_ptr<Patch> owned;

  void finish();
};

}  // namespace regraft::python
