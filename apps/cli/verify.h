#pragma once

#include "flags.h"
#include "regraft/apps/driver/verify/verify.h"

// `verify`, and the flags that `optimize` and `convert` share with it.
namespace regraft::cli {

void add_verify_command(CLI::App& app, Action& chosen);
// --verify, and the flags that need it.
void add_verify_option(CLI::App& command, bool& verifies, VerifyOptions& options);

}  // namespace regraft::cli
