#pragma once

#include <functional>
#include <string>

#include "regraft/apps/driver/optimize.h"
#include "regraft/apps/driver/verify/check.h"

namespace regraft::probing {

// The check of a job that has `verify` set.
class JobCheck {
 public:
  // A runtime that is not there is found now, before the work.
  explicit JobCheck(const Job& job);

  // `write` puts the result at a path. Throws VerificationFailed unless what comes back from there passes.
  Verification run(const Plugins& plugins, const PassReport& passes,
                   const std::function<void(const std::string&)>& write);

 private:
  const Job& job_;
  Bench bench_;
};

}  // namespace regraft::probing
