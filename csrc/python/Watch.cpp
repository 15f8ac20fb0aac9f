#include "python/Watch.h"

namespace despina::python {

PyObject *attributesOf(PyObject *object) {
  PyObject *attributes = PyObject_GenericGetDict(object, nullptr);
  if (!attributes) [[unlikely]]
    PyErr_Clear();
  Py_XDECREF(attributes);
  return attributes;
}

#if PY_VERSION_HEX >= 0x030C0000 && !defined(Py_GIL_DISABLED)

namespace {

/// Python 3.13.0 does not report assignments to an object's attributes.
bool reportsAttributes() { return Py_Version >> 8 != 0x030D00; }

int noteItem(PyDict_WatchEvent, PyObject *, PyObject *, PyObject *) {
  ++edition;
  return 0;
}

int noteAttribute(PyDict_WatchEvent, PyObject *, PyObject *key, PyObject *) {
  edition += key != interned<"best_config">() && key != interned<"nargs">();
  return 0;
}

int noteClass(PyTypeObject *) {
  ++edition;
  return 0;
}

/// Python has room for only a few watchers, and other libraries may have taken them all.
bool succeeded(int status) {
  if (status < 0) [[unlikely]]
    PyErr_Clear();
  return status >= 0;
}

/// Python reports a change only to a class that has a version number, and those can run out.
bool watchClass(PyTypeObject *type) {
  static const int watcher = PyType_AddWatcher(noteClass);
  return succeeded(watcher) &&
         succeeded(PyType_Watch(watcher, reinterpret_cast<PyObject *>(type))) &&
         PyUnstable_Type_AssignVersionTag(type);
}

} // namespace

bool watchItems(py::handle dictionary) {
  static const int watcher = PyDict_AddWatcher(noteItem);
  return succeeded(watcher) && succeeded(PyDict_Watch(watcher, dictionary.ptr()));
}

bool watchAttributes(py::handle object) {
  static const int watcher = PyDict_AddWatcher(noteAttribute);
  if (!succeeded(watcher) || !reportsAttributes() || !watchClass(Py_TYPE(object.ptr())))
    return false;
  PyObject *attributes = attributesOf(object.ptr());
  return attributes && succeeded(PyDict_Watch(watcher, attributes));
}

#else

bool watchItems(py::handle) { return false; }
bool watchAttributes(py::handle) { return false; }

#endif

} // namespace despina::python
