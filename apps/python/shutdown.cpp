#include "shutdown.h"

#include <chrono>
#include <thread>

#include <nanobind/nanobind.h>
#include <pthread.h>
#include <unistd.h>

namespace regraft::python {
namespace {

int jobs_in_process = 0;
thread_local int jobs_on_thread = 0;
bool process_is_exiting = false;
thread_local bool thread_is_exiting = false;

void wait_for_jobs() {
  process_is_exiting = thread_is_exiting = true;
  while (jobs_in_process > jobs_on_thread) {
    if (PyErr_CheckSignals() != 0) nanobind::raise_python_error();
    const nanobind::gil_scoped_release unlocked;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

}  // namespace

RunningJob::RunningJob() {
  if (process_is_exiting && !thread_is_exiting && jobs_on_thread == 0) {
    PyEval_SaveThread();
    while (true) pause();
  }
  ++jobs_in_process;
  ++jobs_on_thread;
}

RunningJob::~RunningJob() {
  --jobs_in_process;
  --jobs_on_thread;
}

void wait_for_jobs_at_exit() {
  nanobind::module_::import_("atexit").attr("register")(nanobind::cpp_function(wait_for_jobs));
  // Only the forking thread lives on in a child.
  pthread_atfork(nullptr, nullptr, [] { jobs_in_process = jobs_on_thread; });
}

}  // namespace regraft::python
