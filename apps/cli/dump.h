#pragma once

#include "flags.h"

namespace regraft::cli {

void add_dump_command(CLI::App& app, Action& chosen);

}  // namespace regraft::cli
