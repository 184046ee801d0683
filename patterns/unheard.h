#pragma once

#include <utility>

namespace regraft {

// While one stands, nobody on this thread reads why a rule declined, so the reason need not be put into words.
class UnheardReasons {
 public:
  explicit UnheardReasons(bool are_unheard) : before_(std::exchange(flag(), are_unheard)) {}
  UnheardReasons(const UnheardReasons&) = delete;
  UnheardReasons& operator=(const UnheardReasons&) = delete;
  ~UnheardReasons() { flag() = before_; }

  static bool now() { return flag(); }

 private:
  static bool& flag() {
    thread_local bool are_unheard = false;
    return are_unheard;
  }

  bool before_;
};

}  // namespace regraft
