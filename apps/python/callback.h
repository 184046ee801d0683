#pragma once

#include <stdexcept>

#include "handles.h"

// Calls from a job, which runs without the GIL, into the user's Python.
namespace regraft::python {

// A Python exception on its way through the library. Its message is the traceback.
class Raised : public std::runtime_error {
 public:
  // Needs the GIL.
  explicit Raised(const nb::python_error& error);

  const nb::python_error& original() const { return original_; }

 private:
  nb::python_error original_;
};

// A Python object that may be copied and dropped without the GIL.
using Shared = std::shared_ptr<const nb::object>;
Shared share(nb::handle object);

// Sets Python's error from the C++ exception that is being handled, and rethrows one that it does not know.
void set_python_error();

// Set when a callback on this thread meets Ctrl-C, which the golden runner would take for one failed case.
bool& is_interrupted();

// Runs `action` under the GIL. Whatever goes wrong is Raised, except that an exception of the class named `refusal`
// becomes an Error, which is how a rewrite declines and an op refuses its operands.
void call_back(const char* refusal, const std::function<void()>& action);

}  // namespace regraft::python
