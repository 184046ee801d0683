#pragma once

#include "regraft/core/mapped_file.h"
#include "regraft/passes/plugin.h"

namespace regraft {

// Fills in the plugin from a shared library, which then stays loaded. One that was built for another regraft is
// refused before any of it is loaded.
void load_native_plugin(const MappedFile& file, Plugin& plugin);

}  // namespace regraft
