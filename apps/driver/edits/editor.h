#pragma once

#include <functional>
#include <string>

#include "regraft/apps/driver/edits/faults.h"
#include "regraft/io/formats.h"
#include "regraft/passes/edits.h"

namespace regraft::edits {

// Makes a job's edits around its passes, in the order that docs/edits.md gives. A wrong name or a malformed value is a
// UsageError, and inputs that contradict the model are an Error.
class Editor {
 public:
  explicit Editor(const Edits& edits) : edits_(edits) {}

  // The model at `path`, or from `source` if that is set, read so that it can take the new sizes.
  Model read(const std::string& path, const std::function<Model(const ReadOptions&)>& source,
             ReadOptions options) const;

  // The result is fitted to the format.
  Model before_passes(Model model, Format format);
  Model after_passes(Model model) const;

 private:
  // Whether an input gets sizes that it could not have before.
  bool widens_inputs(const Graph& graph) const;
  Model with_new_interface(const Model& model);

  const Edits& edits_;
  FaultFinder faults_;
};

}  // namespace regraft::edits
