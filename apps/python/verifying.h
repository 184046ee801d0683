#pragma once

#include "handles.h"
#include "regraft/apps/driver/verify/verify.h"

namespace regraft::python {

class SignalWatch;

// Adds the inputs that are in memory, a dict, and lets Ctrl-C end the check.
void complete_options(VerifyOptions& options, nb::handle values, SignalWatch& signals);
// A regraft.Verification.
nb::object verification_to_python(const Verification& verification);

void bind_verifying(nb::module_& module);

}  // namespace regraft::python
