#include "regraft/apps/driver/verify/runtime.h"

#include <algorithm>

namespace regraft {
namespace {

std::function<Runtime(const std::string&)>& runtime_provider() {
  // It is never destroyed, since Python ends before this library does.
  static auto* const provider = new std::function<Runtime(const std::string&)>();
  return *provider;
}

}  // namespace

const Strings& runtime_names() {
  static const Strings names{"onnxruntime", "openvino"};
  return names;
}

void set_runtime_provider(std::function<Runtime(const std::string&)> provider) {
  runtime_provider() = std::move(provider);
}

Runtime open_runtime(const std::string& name) {
  if (name.empty()) return {};
  if (!std::ranges::contains(runtime_names(), name))
    throw UsageError(str("unknown runtime '{}'; it is {}", name, join(runtime_names(), " or ")));
  require(runtime_provider(), "checking in {} needs Python; run `python -m regraft`", name);
  return runtime_provider()(name);
}

}  // namespace regraft
