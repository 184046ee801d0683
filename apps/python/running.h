#pragma once

#include <chrono>

#include "block_cache.h"
#include "callback.h"
#include "handles.h"
#include "shutdown.h"

// Long work in C++, while other Python threads go on.
namespace regraft::python {

using Clock = std::chrono::steady_clock;

template <class Action>
auto without_gil(const Action& action) {
  const RunningJob running;
  const nb::gil_scoped_release unlocked;
  const BlockCache cache;
  return action();
}

// Keeps other threads from editing a model while it is read without the GIL.
class Reading {
 public:
  explicit Reading(const ModelHandle& handle) : scope_(handle.scope) {
    scope_->require_no_patch();
    ++scope_->readers;
  }
  Reading(const Reading&) = delete;
  Reading& operator=(const Reading&) = delete;
  ~Reading() { --scope_->readers; }

  const Model& operator*() const { return *scope_->model; }

 private:
  ScopePointer scope_;
};

// Lets Python's signal handlers run, and so Ctrl-C end a job.
class SignalWatch {
 public:
  void check() {
    if (is_main_thread_)
      call_back(nullptr, [] {
        if (PyErr_CheckSignals() != 0) nb::raise_python_error();
      });
    last_ = Clock::now();
  }
  // Taking the GIL means waiting for whichever thread has it.
  void check_now_and_then() {
    if (Clock::now() - last_ > std::chrono::milliseconds(100)) check();
  }

 private:
  static bool is_main_thread() {
    const nb::module_ threading = nb::module_::import_("threading");
    return threading.attr("current_thread")().is(threading.attr("main_thread")());
  }

  bool is_main_thread_ = is_main_thread();
  Clock::time_point last_ = Clock::now();
};

}  // namespace regraft::python
