#include "regraft/apps/driver/verify/verify.h"

#include "regraft/apps/driver/run.h"
#include "regraft/apps/driver/verify/check.h"

namespace regraft {

Verification verify_files(const std::string& original, const std::string& result, const VerifyOptions& options,
                          const Plugins& plugins) {
  using namespace probing;
  Bench bench(options, format_of(original), format_of(result));
  const PluginScope scope(plugins);
  const Model first = ready_to_run(read_model(original), options.feed);
  const Model second = ready_to_run(read_model(result));
  Comparison comparison(bench.side_for(first, original, true, plugins), bench.side_for(second, result, true, plugins),
                        options, {});
  return run_probes(comparison, options);
}

std::optional<std::string> find_disagreement(const Graph& original, const Graph& rewritten) {
  const VerifyOptions options;
  probing::Comparison comparison({&original}, {&rewritten}, options, {.other_types = false, .no_substance = true});
  const Verification verification = run_probes(comparison, options);
  return verification.passed() ? std::nullopt : std::optional(verification.reason);
}

}  // namespace regraft
