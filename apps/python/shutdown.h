#pragma once

// An interpreter that is ending kills its daemon threads by unwinding them, which a job's frames do not survive.
// So it first waits for the jobs that are running, and a thread that would start another stays where it is.
namespace regraft::python {

// Made and dropped under the GIL. It may be nested.
class RunningJob {
 public:
  RunningJob();
  RunningJob(const RunningJob&) = delete;
  RunningJob& operator=(const RunningJob&) = delete;
  ~RunningJob();
};

void wait_for_jobs_at_exit();

}  // namespace regraft::python
