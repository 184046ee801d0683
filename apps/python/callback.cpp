#include "callback.h"

#include "convert.h"
#include "regraft/passes/plugin.h"
#include "verifying.h"

namespace regraft::python {
namespace {

Lazy format_failure{"regraft._errors", "format_failure"};
Lazy add_note{"regraft._errors", "add_note"};

nb::object error_class(const char* name) { return nb::module_::import_("regraft._errors").attr(name); }

void set_error(const char* name, const std::exception& error) {
  PyErr_SetObject(error_class(name).ptr(), to_python(error.what()).ptr());
}

void restore(const Raised& raised) { nb::python_error(raised.original()).restore(); }

// The user gets back the very exception that their code raised.
void set_plugin_error(const PluginError& error) {
  try {
    std::rethrow_if_nested(error);
  } catch (const Raised& raised) {
    const std::string_view message = error.what();
    (*add_note)(raised.original().value(), to_python(message.substr(0, message.rfind(str(": {}", raised.what())))));
    return restore(raised);
  } catch (...) {
    return set_error("Error", error);
  }
  set_error("Error", error);
}

}  // namespace

Raised::Raised(const nb::python_error& error)
    : std::runtime_error(to_text(
          (*format_failure)(error.value(), error.traceback().is_valid() ? nb::handle(error.traceback()) : nb::none()))),
      original_(error) {}

Shared share(nb::handle object) {
  return {new nb::object(nb::borrow(object)), [](const nb::object* held) {
            const nb::gil_scoped_acquire locked;
            delete held;
          }};
}

void set_python_error() {
  try {
    throw;
  } catch (const Raised& raised) {
    restore(raised);
  } catch (const PluginError& error) {
    set_plugin_error(error);
  } catch (const VerificationFailed& error) {
    const nb::object kind = error_class("VerificationError");
    PyErr_SetObject(kind.ptr(), kind(to_python(error.what()), verification_to_python(error.report)).ptr());
  } catch (const Stale& error) {
    set_error("StaleError", error);
  } catch (const UsageError& error) {
    set_error("UsageError", error);
  } catch (const nb::builtin_exception& error) {
    PyErr_SetString(PyExc_TypeError, error.what());
  } catch (const std::runtime_error& error) {
    set_error("Error", error);
  }
}

bool& is_interrupted() {
  thread_local bool flag = false;
  return flag;
}

void call_back(const char* refusal, const std::function<void()>& action) {
  const nb::gil_scoped_acquire locked;
  try {
    try {
      action();
    } catch (const std::runtime_error&) {
      set_python_error();
      nb::raise_python_error();
    }
  } catch (const nb::python_error& error) {
    if (refusal && error.type().is(error_class(refusal))) throw Error(to_text(nb::str(error.value())));
    if (error.matches(PyExc_KeyboardInterrupt)) is_interrupted() = true;
    throw Raised(error);
  }
}

}  // namespace regraft::python
