#pragma once

#include <string>

#include "regraft/io/held_signals.h"

namespace regraft {

// A temporary folder, which goes with all that it holds. Ctrl-C waits for that.
class Scratch {
 public:
  Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  // The path in here of a file with that one's name.
  std::string path_of(const std::string& file) const;

 private:
  HeldSignals held_;
  std::string folder_;
};

}  // namespace regraft
