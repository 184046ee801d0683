#include "regraft/io/held_signals.h"

#include <atomic>
#include <csignal>
#include <mutex>

#include <unistd.h>

#include "regraft/core/error.h"

namespace regraft {
namespace {

// A mask would hold for one thread, and the signal would go to another.
std::atomic<int> waiting_signal = 0;
std::mutex holders_mutex;
int holders = 0;

void note_signal(int number) { waiting_signal = number; }

void change_handlers(sighandler_t from, sighandler_t to) {
  for (const int number : {SIGHUP, SIGINT, SIGQUIT, SIGTERM}) {
    struct sigaction now{};
    if (sigaction(number, nullptr, &now) == 0 && now.sa_handler == from) std::signal(number, to);
  }
}

}  // namespace

HeldSignals::HeldSignals() {
  const std::scoped_lock lock(holders_mutex);
  if (holders++ == 0) change_handlers(SIG_DFL, note_signal);
}

HeldSignals::~HeldSignals() {
  const std::scoped_lock lock(holders_mutex);
  if (--holders > 0) return;
  change_handlers(note_signal, SIG_DFL);
  if (const int number = waiting_signal.exchange(0)) kill(getpid(), number);
}

void HeldSignals::stop_if_asked() { require(waiting_signal == 0, "interrupted"); }

}  // namespace regraft
