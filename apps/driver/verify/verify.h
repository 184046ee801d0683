#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "regraft/apps/driver/feed.h"
#include "regraft/apps/driver/plugins.h"
#include "regraft/apps/driver/verify/runtime.h"

// Whether two models compute the same. docs/verifying.md describes the probes and the tolerance.
namespace regraft {

struct VerifyOptions {
  // For the first model. What is not given is made up.
  FeedOptions feed;
  // Compare only these of its outputs.
  Strings outputs;
  // If either is set, the two are all the tolerance that there is.
  std::optional<double> rtol;
  std::optional<double> atol;
  // At most this many probes, whatever they cost.
  std::optional<int64_t> probes;
  // One of runtime_names(), or empty for regraft's evaluator.
  std::string runtime;
  // Where to write the inputs of the first difference.
  std::string save_inputs;
  // Called before each probe. It may throw, to cancel.
  std::function<void()> on_progress;
};

struct OutputComparison {
  std::string name;
  // The worst over all probes, as it is and in the terms of `rtol`.
  double absolute_error = 0;
  double relative_error = 0;
  // Zero for integers and strings.
  double rtol = 0;
  // It is drawn at random, so only its type, shape and distribution are compared.
  bool is_random = false;
  // The first difference. Empty if there is none.
  std::string difference;
};

// What brought a difference about, in an optimization.
struct Culprit {
  // Zero if no patch did.
  int64_t patch = 0;
  std::string rule;
  std::string node;
  // All that is known, in a sentence.
  std::string description;
};

struct Verification {
  enum class Verdict { Agree, Differ, Unchecked };

  Verdict verdict = Verdict::Agree;
  // Unless they agree: the first difference, or what could not be run.
  std::string reason;
  // What ran the models.
  std::string runtime;
  // Those that counted, and how many of them showed a difference.
  int64_t probes = 0;
  int64_t failed_probes = 0;
  std::vector<OutputComparison> outputs;
  // Branches and trip counts that no probe reached, in each model.
  Strings unreached;
  Strings unreached_in_result;
  // Whatever else limits the verdict.
  Strings notes;
  // Those of the first difference.
  NamedInputs inputs;
  std::optional<Culprit> culprit;

  bool passed() const { return verdict == Verdict::Agree; }
};

// What a job throws instead of writing a result that has not passed.
class VerificationFailed : public Error {
 public:
  VerificationFailed(const std::string& message, Verification report) : Error(message), report(std::move(report)) {}

  Verification report;
};

// Inputs on which the first model fails do not count. Bad files and options are Errors, and all else is in the report.
Verification verify_files(const std::string& original, const std::string& result, const VerifyOptions& options = {},
                          const Plugins& plugins = {});

// For two graphs with one interface, in the evaluator. Gives the reason why they do not pass, if they do not.
std::optional<std::string> find_disagreement(const Graph& original, const Graph& rewritten);

// The errors by output, the branches never reached, the notes and the verdict.
std::string verification_table(const Verification& verification, bool with_verdict = true);
std::string verification_json(const Verification& verification);

}  // namespace regraft
