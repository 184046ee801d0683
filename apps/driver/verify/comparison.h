#pragma once

#include <optional>
#include <string>
#include <vector>

#include "regraft/apps/driver/verify/compare.h"
#include "regraft/apps/driver/verify/explorer.h"
#include "regraft/apps/driver/verify/pairing.h"
#include "regraft/apps/driver/verify/traits.h"
#include "regraft/apps/driver/verify/verify.h"

namespace regraft::probing {

// A model, and what runs it.
struct Side {
  const Graph* graph = nullptr;
  // Empty for the evaluator.
  Session session;
};

// What does not stand in the way of a pass.
struct Leniency {
  bool other_types = true;
  // The result may round to f16 or bf16 where the original does not.
  bool half_precision = true;
  // No probe gave a finite element to compare.
  bool no_substance = false;
};

// Runs two models on one probe after another, and adds up how they differ.
class Comparison {
 public:
  enum class Outcome { Skipped, Agree, Differ, Unchecked };

  // Throws a UsageError for an unknown output.
  Comparison(Side original, Side result, const VerifyOptions& options, Leniency leniency);
  // The same original, with what has been learnt of it, against another result.
  Comparison against(Side result) const;

  const Side& original() const { return original_; }
  const Side& result() const { return result_; }
  const Pairing& pairing() const { return pairing_; }
  // Whether the result computes a float in a coarser type.
  bool loses_precision() const { return loses_precision_; }
  // Whether either computes an output in half precision.
  bool has_half_precision() const { return has_half_precision_; }
  // Whether agreement means nothing, since made-up inputs have left every output empty or without a finite element.
  bool is_vacuous() const;

  Outcome check(const Probe& probe);

  // With the verdict, the errors and the notes so far.
  Verification report() const;
  // Why the last probe that did not count did not.
  const std::string& why_skipped() const { return why_skipped_; }
  const Coverage& result_coverage() const { return result_coverage_; }
  const Branches& result_crossings() const { return result_crossings_; }
  // The first that showed a difference.
  const std::optional<Probe>& failing_probe() const { return failing_probe_; }

 private:
  struct Output {
    size_t ours = 0;
    size_t theirs = 0;
    OutputTraits traits;
    Tolerance tolerance;
    // The greatest mean size so far.
    double scale = 0;
    bool has_substance = false;
    OutputComparison report;
  };
  class Round;

  void add_output(size_t index, const OutputTraits& ours, OutputTraits theirs);
  Outcome skip(std::string reason);
  Outcome conclude(Verification::Verdict verdict, const std::string& reason, const Probe* probe);

  Side original_;
  Side result_;
  const VerifyOptions& options_;
  Leniency leniency_;
  Pairing pairing_;
  std::vector<Output> outputs_;
  bool loses_precision_ = false;
  bool has_half_precision_ = false;

  Verification report_;
  std::string why_skipped_;
  Strings deaths_;
  bool has_hung_ = false;
  int64_t unstable_probes_ = 0;
  Effort spent_on_draws_ = 0;
  Coverage result_coverage_;
  Branches result_crossings_;
  std::optional<Probe> failing_probe_;
};

}  // namespace regraft::probing
