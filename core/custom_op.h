#pragma once

#include <functional>
#include <span>
#include <unordered_map>
#include <vector>

#include "regraft/core/op.h"

namespace regraft {

// An op of another domain, as a plugin defines it. It is taken to be pure, and able to fail.
struct CustomOp {
  // "com.example::Op"
  Name op;
  // Fills in what is known of the outputs, which start blank. Throws an Error if the node fails on every run.
  std::function<void(const Node& node, std::span<Facts> outputs)> infer;
  // Optional. Folding and golden tests need it.
  std::function<std::vector<Data>(const Call& call)> kernel;
  // Optional: multiply-adds.
  std::function<Dim(const Node& node)> cost;
};

// While it lives, this thread knows these ops, in place of any that an earlier scope gave it.
class CustomOpScope {
 public:
  // Throws a UsageError if an op is defined twice, or is one that regraft knows.
  explicit CustomOpScope(std::span<const CustomOp> ops);
  CustomOpScope(const CustomOpScope&) = delete;
  CustomOpScope& operator=(const CustomOpScope&) = delete;
  ~CustomOpScope();

  // Null unless the current scope defines the op. find_op gives these too.
  static const OpDefinition* find(Name op);

 private:
  struct Entry {
    CustomOp given;
    OpDefinition definition;
  };

  static const CustomOp& given(const Node& node);

  std::unordered_map<Name, Entry> entries_;
  const CustomOpScope* outer_;
};

// What may be declared of a value of this type: sizes that rest on anything but the inputs' named dimensions are left
// open, since a copy of the graph would give them another meaning.
Type declarable(Type type);

}  // namespace regraft
