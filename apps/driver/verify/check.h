#pragma once

#include <memory>
#include <string>

#include "regraft/apps/driver/scratch.h"
#include "regraft/apps/driver/verify/comparison.h"
#include "regraft/io/formats.h"

// What `verify` and a job's check have in common.
namespace regraft::probing {

// Gives models to the runtime that the options name, or to the evaluator.
class Bench {
 public:
  // Throws an Error if the runtime is not there, and a UsageError if it runs neither format.
  Bench(const VerifyOptions& options, Format original, Format result);

  bool has_runtime() const { return static_cast<bool>(runtime_); }
  // `model` must outlive the side. It is what the file at `path` holds, or with `has_file` unset, would hold.
  Side side_for(const Model& model, const std::string& path, bool has_file, const Plugins& plugins);

 private:
  bool runs(Format format) const;

  std::string name_;
  Runtime runtime_;
  std::vector<std::unique_ptr<Scratch>> folders_;
};

// Runs all the probes, and saves the failing inputs if that is asked for.
Verification run_probes(Comparison& comparison, const VerifyOptions& options);

}  // namespace regraft::probing
