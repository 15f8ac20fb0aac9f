#include "python/Watch.h"

namespace despina::python {

#if PY_VERSION_HEX >= 0x030C0000 && !defined(Py_GIL_DISABLED)

namespace {

int noteChange(PyDict_WatchEvent, PyObject *, PyObject *key, PyObject *) {
  edition += key != interned<"best_config">() && key != interned<"nargs">();
  return 0;
}

int noteChange(PyTypeObject *) {
  ++edition;
  return 0;
}

/// Python has room for only a few watchers, and other libraries may have taken them all.
bool succeeded(int status) {
  if (status < 0) [[unlikely]]
    PyErr_Clear();
  return status >= 0;
}

} // namespace

bool watchItems(py::handle dictionary) {
  static const int watcher = PyDict_AddWatcher(noteChange);
  return succeeded(watcher) && succeeded(PyDict_Watch(watcher, dictionary.ptr()));
}

bool watchAttributes(py::handle object) {
  static const int watcher = PyType_AddWatcher(noteChange);
  if (!succeeded(watcher) || !succeeded(PyType_Watch(watcher, py::type::handle_of(object).ptr())))
    return false;
  const auto attributes =
      py::reinterpret_steal<py::object>(PyObject_GenericGetDict(object.ptr(), nullptr));
  return succeeded(attributes ? 0 : -1) && watchItems(attributes);
}

#else

bool watchItems(py::handle) { return false; }
bool watchAttributes(py::handle) { return false; }

#endif

} // namespace despina::python
