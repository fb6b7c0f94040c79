// The Python state that a trace depends on: how a call checks it, and how a trace is observed.
// frit/_guards.py makes the guards.
#include <algorithm>
#include <cstring>
#include <utility>

#include "bindings.hpp"

namespace frit::python {
namespace {

/// As in frit/_guards.py.
enum class GuardKind {
  entry,
  cell,
  object,
  lacks,
  items,
  element,
  attribute,
  call,
  bytes,
  function
};

/// The same object, or equal numbers, strings or tuples, which no function can tell apart.
bool is_same(PyObject* a, PyObject* b) {
  if (a == b) return true;
  if (a == nullptr || b == nullptr || Py_TYPE(a) != Py_TYPE(b)) return false;
  if (PyFloat_CheckExact(a)) {
    const double first = PyFloat_AS_DOUBLE(a), second = PyFloat_AS_DOUBLE(b);
    return std::memcmp(&first, &second, sizeof(first)) == 0;
  }
  if (PyLong_CheckExact(a) || PyUnicode_CheckExact(a) || PyBytes_CheckExact(a))
    return PyObject_RichCompareBool(a, b, Py_EQ) == 1;
  if (!PyTuple_CheckExact(a) || PyTuple_GET_SIZE(a) != PyTuple_GET_SIZE(b)) return false;
  if (Py_EnterRecursiveCall("") != 0) return PyErr_Clear(), false;
  PyObject **first = PySequence_Fast_ITEMS(a), **second = PySequence_Fast_ITEMS(b);
  const bool result = std::equal(first, first + PyTuple_GET_SIZE(a), second, is_same);
  Py_LeaveRecursiveCall();
  return result;
}

bool is_or_none(PyObject* member, PyObject* expected) {
  return (member == nullptr ? Py_None : member) == expected;
}

/// Takes a new reference. An error stands for no value.
bool gives(PyObject* result, PyObject* expected) {
  const nb::object held = nb::steal(result);
  if (result == nullptr) PyErr_Clear();
  return is_same(result, expected);
}

/// `expected` is a tuple: a list's elements, or a dict's keys and values in turn.
bool has_items(PyObject* container, PyObject* expected) {
  PyObject** item = PySequence_Fast_ITEMS(expected);
  const Py_ssize_t size = PyTuple_GET_SIZE(expected);
  if (PyList_Check(container)) {
    PyObject** now = PySequence_Fast_ITEMS(container);
    return PyList_GET_SIZE(container) == size &&
           (std::equal(item, item + size, now) || std::equal(item, item + size, now, is_same));
  }
  if (2 * PyDict_GET_SIZE(container) != size) return false;
  PyObject *key = nullptr, *value = nullptr;
  for (Py_ssize_t next = 0; PyDict_Next(container, &next, &key, &value) != 0; item += 2) {
    if (!is_same(key, item[0]) || !is_same(value, item[1])) return false;
  }
  return true;
}

bool lacks_all(PyObject* dict, PyObject* names) {
  PyObject* key = nullptr;
  for (Py_ssize_t next = 0; PyDict_Next(dict, &next, &key, nullptr) != 0;) {
    if (PyUnicode_CheckExact(key) && PySet_Contains(names, key) != 0) return false;
  }
  return true;
}

/// Compares the elements from `axis` on with those at `expected`, and moves that past them.
bool has_elements(const Py_buffer& view, int axis, const char* start, const char*& expected) {
  const bool is_row = axis + 1 == view.ndim && view.strides[axis] == view.itemsize;
  if (is_row || axis == view.ndim) {
    const Py_ssize_t size = view.itemsize * (is_row ? view.shape[axis] : 1);
    return std::memcmp(start, std::exchange(expected, expected + size), size) == 0;
  }
  for (Py_ssize_t i = 0; i < view.shape[axis]; ++i) {
    if (!has_elements(view, axis + 1, start + i * view.strides[axis], expected)) return false;
  }
  return true;
}

bool has_bytes(PyObject* buffer, PyObject* bytes) {
  Py_buffer view;
  if (PyObject_GetBuffer(buffer, &view, PyBUF_STRIDES) != 0) return PyErr_Clear(), false;
  const char* expected = PyBytes_AS_STRING(bytes);
  const bool result = view.len == PyBytes_GET_SIZE(bytes) &&
                      (PyBuffer_IsContiguous(&view, 'C') != 0
                           ? view.len == 0 || std::memcmp(view.buf, expected, view.len) == 0
                           : has_elements(view, 0, static_cast<const char*>(view.buf), expected));
  PyBuffer_Release(&view);
  return result;
}

/// A guard is (kind, holder, key, value), with no value for what is unset.
bool holds(PyObject* guard) {
  PyObject *holder = PyTuple_GET_ITEM(guard, 1), *key = PyTuple_GET_ITEM(guard, 2);
  PyObject* value = PyTuple_GET_SIZE(guard) > 3 ? PyTuple_GET_ITEM(guard, 3) : nullptr;
  switch (static_cast<GuardKind>(PyLong_AsLong(PyTuple_GET_ITEM(guard, 0)))) {
    case GuardKind::entry: {
      PyObject* now = PyDict_GetItemWithError(holder, key);
      if (now == nullptr) PyErr_Clear();
      return is_same(now, value);
    }
    case GuardKind::cell: return is_same(PyCell_GET(holder), value);
    case GuardKind::object:
      return reinterpret_cast<PyObject*>(Py_TYPE(holder)) == key &&
             (value == nullptr || gives(PyObject_GenericGetDict(holder, nullptr), value));
    case GuardKind::lacks: return lacks_all(holder, key);
    case GuardKind::items: return has_items(holder, value);
    case GuardKind::element: return gives(PyObject_GetItem(holder, key), value);
    case GuardKind::attribute: return gives(PyObject_GetAttr(holder, key), value);
    case GuardKind::call: return gives(PyObject_CallOneArg(key, holder), value);
    case GuardKind::bytes: return has_bytes(holder, value);
    case GuardKind::function:
      return PyFunction_GET_CODE(holder) == PyTuple_GET_ITEM(value, 0) &&
             is_or_none(PyFunction_GET_DEFAULTS(holder), PyTuple_GET_ITEM(value, 1)) &&
             is_or_none(PyFunction_GET_KW_DEFAULTS(holder), PyTuple_GET_ITEM(value, 2));
  }
  return false;
}

/// What the profiler's hook works with.
struct Observation {
  nb::handle on_frame, on_builtin;
  int ignored_depth = 0;
};

int observe(PyObject* capsule, PyFrameObject* frame, int event, PyObject* builtin) {
  auto& observation = *static_cast<Observation*>(PyCapsule_GetPointer(capsule, nullptr));
  const bool enters = event == PyTrace_CALL || event == PyTrace_C_CALL;
  if (observation.ignored_depth > 0) {
    observation.ignored_depth += enters ? 1 : -1;
  } else if (enters) {
    const nb::object ignores = nb::steal(
        event == PyTrace_CALL
            ? PyObject_CallOneArg(observation.on_frame.ptr(), reinterpret_cast<PyObject*>(frame))
            : PyObject_CallFunctionObjArgs(observation.on_builtin.ptr(), frame, builtin, nullptr));
    if (!ignores.is_valid()) return -1;
    observation.ignored_depth = ignores.ptr() == Py_True ? 1 : 0;
  }
  return 0;
}

/// Calls `function`, and before each call within it `on_frame(frame)` or `on_builtin(frame,
/// builtin)`. If that gives True, the calls inside that one are not reported. sys.setprofile could
/// not put back a profiler that is written in C, such as cProfile.
nb::object call_observed(nb::handle function, nb::handle on_frame, nb::handle on_builtin) {
  Observation observation{on_frame, on_builtin};
  const nb::capsule capsule(&observation);
  PyThreadState* thread = PyThreadState_Get();
  const Py_tracefunc profiler = thread->c_profilefunc;
  const nb::object profiler_state = nb::borrow(thread->c_profileobj);
  PyEval_SetProfile(observe, capsule.ptr());
  nb::object result = nb::steal(PyObject_CallNoArgs(function.ptr()));
  {
    const nb::error_scope raised;
    PyEval_SetProfile(profiler, profiler_state.ptr());
  }
  if (!result.is_valid()) throw nb::python_error();
  return result;
}

}  // namespace

PyObject* broken_guard(nb::handle guards) {
  for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(guards.ptr()); ++i) {
    if (PyObject* guard = PyTuple_GET_ITEM(guards.ptr(), i); !holds(guard)) return guard;
  }
  return nullptr;
}

void bind_guards(nb::module_& module) {
  module.def("broken_guard", [](const nb::tuple& guards) {
    PyObject* guard = broken_guard(guards);
    return guard == nullptr ? nb::none() : nb::borrow(guard);
  });
  // Neither runs a __getattribute__ of the user's, and a class's dict comes without its proxy.
  module.def("own_dict", [](nb::handle owner) {
    PyObject* dict = PyObject_GenericGetDict(owner.ptr(), nullptr);
    if (dict == nullptr) PyErr_Clear();
    return dict == nullptr ? nb::none() : nb::steal(dict);
  });
  module.def("class_dict", [](nb::type_object type) {
    return nb::borrow(reinterpret_cast<PyTypeObject*>(type.ptr())->tp_dict);
  });
  module.def("call_observed", call_observed);
}

}  // namespace frit::python
