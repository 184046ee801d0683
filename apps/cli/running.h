#pragma once

#include "flags.h"

// The commands that evaluate one model.
namespace regraft::cli {

void add_run_command(CLI::App& app, Action& chosen);
void add_stats_command(CLI::App& app, Action& chosen);

}  // namespace regraft::cli
