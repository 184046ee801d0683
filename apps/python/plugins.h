#pragma once

#include "handles.h"
#include "regraft/apps/driver/plugins.h"

namespace regraft::python {

// From a list of what `regraft._core.Plugin` wraps.
Plugins to_plugins(nb::handle plugins);

// Each match of rule text, as a dict from the variables' names.
nb::list find(const ModelHandle& model, nb::handle pattern);

}  // namespace regraft::python
