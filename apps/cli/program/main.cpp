#include "command_line.h"
#include "hand_over.h"
#include "regraft/apps/driver/plugins.h"

int main(int argc, char** argv) {
  regraft::set_python_loader([=](const regraft::Plugin& plugin) {
    regraft::cli::hand_over_to_python(plugin.name() + ": a Python plugin", {argv + 1, argv + argc});
  });
  regraft::set_runtime_provider([=](const std::string& name) -> regraft::Runtime {
    regraft::cli::hand_over_to_python("--runtime " + name, {argv + 1, argv + argc});
  });
  return regraft::cli::main(argc, argv);
}
