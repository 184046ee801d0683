#pragma once

#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "regraft/core/attributes.h"
#include "regraft/core/data.h"
#include "regraft/core/error.h"

// Real runtimes, which the library does not link. The Python package supplies them.
namespace regraft {

// The runtime crashed or hung, where any other Error means that it refused.
class RuntimeDied : public Error {
 public:
  using Error::Error;
};

using NamedInputs = std::vector<std::pair<std::string, Data>>;
// A loaded model. It is given all the inputs in order, and gives the named outputs. Throws an Error if it cannot.
using Session = std::function<std::vector<Data>(const NamedInputs& inputs, const Strings& outputs)>;
// Is given the path of an .onnx or .xml file. If that does not load, every call of the session fails.
using Runtime = std::function<Session(const std::string& path)>;

// "onnxruntime" and "openvino".
const Strings& runtime_names();

// The provider throws an Error if the runtime is not installed. Until one is set, all are refused.
void set_runtime_provider(std::function<Runtime(const std::string& name)> provider);
// Empty for an empty name, which stands for regraft's evaluator. Throws a UsageError for an unknown one.
Runtime open_runtime(const std::string& name);

}  // namespace regraft
