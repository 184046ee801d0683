#pragma once

#include <atomic>
#include <cstdint>
#include <string_view>
#include <thread>

namespace regraft::cli {

// One line on standard error that says what is under way. It shows only on a terminal, and only once work is long.
class Progress {
 public:
  explicit Progress(bool is_wanted);

  // The text must be a literal.
  void set_phase(std::string_view phase) { phase_ = phase.data(); }
  void set_patch_count(int64_t count) { patch_count_ = count; }

 private:
  void show(const std::stop_token& stop) const;

  std::atomic<const char*> phase_ = "starting";
  std::atomic<int64_t> patch_count_ = 0;
  std::jthread painter_;
};

}  // namespace regraft::cli
