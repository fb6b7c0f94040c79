#pragma once

#include <Python.h>

#include <frit/interrupt.hpp>
#include <functional>
#include <memory>

/// How frit's threads and locks live with the GIL. The rule: a call that may wait gives the GIL up
/// first, and a release from frit never asks for it, since frit may hold a lock at that moment.
namespace frit::python {

/// On the main thread, runs Python's signal handlers, and throws what they raise.
void check_signals();

/// Lets other Python threads run while it lasts, and Ctrl-C end a loop.
class WithoutGil {
 public:
  WithoutGil() : state_(PyEval_SaveThread()) {}
  ~WithoutGil();
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;

 private:
  InterruptCheck signals_{check_signals};
  PyThreadState* state_;
};

/// Has `release` called with the GIL: by the next thread that leaves frit, or else soon by the main
/// one. Any thread may ask, at any time.
void release_later(std::function<void()> release);
/// Calls what release_later was given. Needs the GIL.
void run_releases();
/// Called as the interpreter shuts down. What is released later is left to the operating system.
void stop_releases();

/// A reference to an object that any thread may drop.
std::shared_ptr<PyObject> keep(PyObject* object);

}  // namespace frit::python
