#include "progress.h"

#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <mutex>

#include <unistd.h>

#include "regraft/core/format.h"

namespace regraft::cli {

Progress::Progress(bool is_wanted) {
  if (is_wanted && isatty(STDERR_FILENO) != 0)
    painter_ = std::jthread([this](const std::stop_token& stop) { show(stop); });
}

void Progress::show(const std::stop_token& stop) const {
  using namespace std::chrono_literals;
  constexpr const char* kClearLine = "\r\x1b[K";
  const auto start = std::chrono::steady_clock::now();
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any wake;
  const auto is_done_after = [&](auto delay) {
    return wake.wait_for(lock, stop, delay, [&] { return stop.stop_requested(); });
  };
  if (is_done_after(400ms)) return;
  do {
    const double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    std::fputs(str("{}{}: {} rewrites, {:.1f} s", kClearLine, phase_.load(), patch_count_.load(), seconds).c_str(),
               stderr);
  } while (!is_done_after(100ms));
  std::fputs(kClearLine, stderr);
}

}  // namespace regraft::cli
