#pragma once

namespace regraft {

// While one of these lives, on any thread, a signal that would end the process (Ctrl-C, SIGTERM, a closed terminal)
// waits. It takes effect when the last one goes, so hold one for as long as a temporary file has a name. A signal that
// the program handles or ignores is left alone.
class HeldSignals {
 public:
  HeldSignals();
  HeldSignals(const HeldSignals&) = delete;
  HeldSignals& operator=(const HeldSignals&) = delete;
  ~HeldSignals();

  // Throws an Error if a signal is waiting, so that long work unwinds and cleans up.
  static void stop_if_asked();
};

}  // namespace regraft
