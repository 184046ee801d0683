// regraft.verify, and the runtimes that the package lends to the library.
#include "verifying.h"

#include "command_line.h"
#include "convert.h"
#include "plugins.h"
#include "running.h"

namespace regraft::python {
namespace {

// The Python session gives the outputs, or else a reason and whether the runtime died.
std::vector<Data> run_session(const Shared& session, const NamedInputs& inputs, const Strings& names) {
  std::vector<Data> outputs;
  std::optional<std::string> reason;
  bool has_died = false;
  call_back("Error", [&] {
    nb::dict values;
    for (const auto& [name, data] : inputs) values[to_python(name)] = data_to_python(data);
    const nb::object answer = session->attr("run")(values, to_python(names));
    if (nb::isinstance<nb::list>(answer)) {
      for (const nb::handle output : answer) outputs.push_back(to_data(output));
    } else {
      reason = to_text(answer.attr("reason"));
      has_died = nb::cast<bool>(answer.attr("died"));
    }
  });
  if (reason && has_died) throw RuntimeDied(*reason);
  if (reason) throw Error(*reason);
  return outputs;
}

Runtime open_python_runtime(const std::string& name) {
  static Lazy runtime_class{"regraft._runtimes", "Runtime"};
  Shared runtime;
  call_back("Error", [&] { runtime = share((*runtime_class)(to_python(name))); });
  return [runtime](const std::string& path) -> Session {
    Shared session;
    call_back("Error", [&] { session = share(runtime->attr("open")(to_python(path))); });
    return
        [session](const NamedInputs& inputs, const Strings& outputs) { return run_session(session, inputs, outputs); };
  };
}

nb::object verify_words(nb::handle words, nb::handle values, nb::handle plugins) {
  cli::VerifyArguments given = cli::parse_verify(to_strings(words));
  SignalWatch signals;
  complete_options(given.options, values, signals);
  const Plugins loaded = to_plugins(plugins);
  return verification_to_python(without_gil(
      [&] { return verify_files(given.original, given.result, given.options, load_plugins(given.plugins, loaded)); }));
}

}  // namespace

void complete_options(VerifyOptions& options, nb::handle values, SignalWatch& signals) {
  for (const auto [name, value] : nb::cast<nb::dict>(values)) options.feed.values[to_text(name)] = to_data(value);
  options.on_progress = [&signals] { signals.check_now_and_then(); };
}

nb::object verification_to_python(const Verification& verification) {
  static Lazy from_parts{"regraft._verification", "from_parts"};
  nb::dict inputs;
  for (const auto& [name, data] : verification.inputs) inputs[to_python(name)] = data_to_python(data);
  return (*from_parts)(to_python(verification_json(verification)), to_python(verification_table(verification)), inputs);
}

void bind_verifying(nb::module_& module) {
  module.def("verify", verify_words);
  set_runtime_provider(open_python_runtime);
}

}  // namespace regraft::python
