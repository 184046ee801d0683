// Preloaded into regraft, to make something go wrong at one of its calls that map or change files.
//   FAULT_STEP   which call, from 1
//   FAULT        "full" to fail it, "shrink" to cut $FAULT_FILE short after it, or a signal's number to send before it
//   FAULT_LACKS  what the file system has not: "tmpfile", "links"
// It prints "fault" when it strikes.
#include <cerrno>
#include <csignal>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

namespace {

bool has(const char* variable, const char* word) { return getenv(variable) && strstr(getenv(variable), word); }

int refuse(int cause) {
  errno = cause;
  return -1;
}

bool strikes() {
  static int steps = 0;
  if (++steps != atoi(getenv("FAULT_STEP"))) return false;
  fputs("fault\n", stderr);
  return true;
}

// From a thread that takes every signal, as a library's worker might.
void* send_signal(void* /*unused*/) {
  sigset_t none;
  sigemptyset(&none);
  pthread_sigmask(SIG_SETMASK, &none, nullptr);
  raise(atoi(getenv("FAULT")));
  return nullptr;
}

template <class Result, class... Arguments>
Result step(const char* name, Arguments... arguments) {
  if (strikes()) {
    if (has("FAULT", "full")) return refuse(ENOSPC);
    if (has("FAULT", "shrink")) {
      truncate(getenv("FAULT_FILE"), 0);
    } else if (pthread_t thread; pthread_create(&thread, nullptr, send_signal, nullptr) == 0) {
      pthread_join(thread, nullptr);
    }
  }
  return reinterpret_cast<Result (*)(Arguments...)>(dlsym(RTLD_NEXT, name))(arguments...);
}

template <class... Arguments>
int linking_step(const char* name, Arguments... arguments) {
  return has("FAULT_LACKS", "links") ? refuse(EPERM) : step<int>(name, arguments...);
}

}  // namespace

extern "C" {
int rename(const char* from, const char* to) { return step<int>("rename", from, to); }
int mkdir(const char* path, mode_t mode) { return step<int>("mkdir", path, mode); }
int link(const char* from, const char* to) { return linking_step("link", from, to); }
int symlink(const char* from, const char* to) { return linking_step("symlink", from, to); }
int linkat(int a, const char* from, int b, const char* to, int flags) {
  return linking_step("linkat", a, from, b, to, flags);
}
int fallocate(int file, int mode, off_t offset, off_t size) { return step<int>("fallocate", file, mode, offset, size); }
ssize_t write(int file, const void* bytes, size_t size) { return step<ssize_t>("write", file, bytes, size); }
ssize_t pwrite(int file, const void* bytes, size_t size, off_t offset) {
  return step<ssize_t>("pwrite", file, bytes, size, offset);
}

int open(const char* path, int flags, ...) {
  if ((flags & O_TMPFILE) == O_TMPFILE && has("FAULT_LACKS", "tmpfile")) return refuse(EOPNOTSUPP);
  va_list rest;
  va_start(rest, flags);
  const mode_t mode = va_arg(rest, mode_t);
  va_end(rest);
  return openat(AT_FDCWD, path, flags, mode);
}

void* mmap(void* place, size_t size, int protection, int flags, int file, off_t offset) {
  void* start = mmap64(place, size, protection, flags, file, offset);
  if (file >= 0 && has("FAULT", "shrink") && strikes()) truncate(getenv("FAULT_FILE"), 0);
  return start;
}
}
