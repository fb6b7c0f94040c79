#include "interpreter.hpp"

#include <nanobind/nanobind.h>
#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <mutex>
#include <vector>

namespace frit::python {
namespace {

struct Releases {
  std::mutex mutex;
  std::vector<std::function<void()>> waiting;
  bool has_stopped = false;
};

std::atomic<bool> any_waiting{false};

// Never destroyed, since a device's thread may outlast static destructors.
Releases& releases() {
  static Releases& all = *[] {
    const auto unlock = [] { releases().mutex.unlock(); };
    pthread_atfork([] { releases().mutex.lock(); }, unlock, unlock);
    return new Releases;
  }();
  return all;
}

}  // namespace

void check_signals() {
  if (gettid() != getpid()) return;
  // No thread that has the GIL waits for the locks of a running call, so this cannot deadlock.
  const nanobind::gil_scoped_acquire locked;
  if (PyErr_CheckSignals() != 0) throw nanobind::python_error();
}

WithoutGil::~WithoutGil() {
  try {
    PyEval_RestoreThread(state_);
  } catch (...) {
    // Before 3.14, Python ends a daemon thread at shutdown by unwinding it from here. That would
    // abort the process, so the thread waits for the exit instead.
    for (;;) pause();
  }
  run_releases();
}

void release_later(std::function<void()> release) {
  static std::atomic<bool> is_requested{false};
  const std::scoped_lock lock(releases().mutex);
  if (releases().has_stopped) return;
  releases().waiting.push_back(std::move(release));
  any_waiting = true;
  if (is_requested.exchange(true)) return;
  const auto serve = [](void*) {
    is_requested = false;
    run_releases();
    return 0;
  };
  if (Py_AddPendingCall(serve, nullptr) != 0) is_requested = false;
}

void run_releases() {
  while (any_waiting) {
    std::vector<std::function<void()>> due;
    {
      const std::scoped_lock lock(releases().mutex);
      due.swap(releases().waiting);
      any_waiting = false;
    }
    PyObject *type = nullptr, *value = nullptr, *traceback = nullptr;
    PyErr_Fetch(&type, &value, &traceback);
    for (const std::function<void()>& release : due) release();
    PyErr_Restore(type, value, traceback);
  }
}

void stop_releases() {
  {
    const std::scoped_lock lock(releases().mutex);
    releases().has_stopped = true;
  }
  run_releases();
}

std::shared_ptr<PyObject> keep(PyObject* object) {
  Py_INCREF(object);
  return {object, [](PyObject* kept) { release_later([kept] { Py_DECREF(kept); }); }};
}

}  // namespace frit::python
