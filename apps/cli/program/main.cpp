#include "command_line.h"
#include "hand_over.h"
#include "regraft/apps/driver/plugins.h"

int main(int argc, char** argv) {
  regraft::set_python_loader([=](const regraft::Plugin& plugin) {
    regraft::cli::hand_over_to_python(plugin.name(), {argv + 1, argv + argc});
  });
  return regraft::cli::main(argc, argv);
}
