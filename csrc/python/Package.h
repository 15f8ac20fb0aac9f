// What the extension needs from Despina's Python half, and small helpers over Python's C API.
#pragma once

#include <pybind11/pybind11.h>

#include <span>

namespace despina::python {

namespace py = pybind11;

/// Takes a new reference from a C API call, or throws the error that the call set.
inline py::object own(PyObject *result) {
  if (!result) [[unlikely]]
    throw py::error_already_set();
  return py::reinterpret_steal<py::object>(result);
}

/// Throws the error that a C API call set, if its status is negative. Otherwise returns that.
inline int check(int status) {
  if (status < 0) [[unlikely]]
    throw py::error_already_set();
  return status;
}

template <size_t size>
struct Literal {
  consteval Literal(const char (&literal)[size]) { std::copy_n(literal, size, text.begin()); }
  std::array<char, size> text{};
};

/// An interned string, made once.
template <Literal name>
PyObject *interned() {
  static PyObject *const string = PyUnicode_InternFromString(name.text.data());
  return string;
}

/// `object.name`, without making the name again.
template <Literal name>
py::object attribute(py::handle object) {
  return own(PyObject_GetAttr(object.ptr(), interned<name>()));
}

/// The items of a tuple or a list.
inline std::span<PyObject *const> itemsOf(PyObject *sequence) {
  return {PySequence_Fast_ITEMS(sequence), size_t(PySequence_Fast_GET_SIZE(sequence))};
}

inline py::tuple tupleOf(std::span<PyObject *const> items) {
  py::tuple tuple(items.size());
  for (size_t index = 0; index < items.size(); ++index)
    PyTuple_SET_ITEM(tuple.ptr(), index, Py_NewRef(items[index]));
  return tuple;
}

/// A name from `despina._launch.services`, which lists all that the extension calls back.
[[gnu::cold]] py::object service(const char *name);

/// One of the classes among those names.
template <Literal name>
PyTypeObject *serviceType() {
  static py::handle type;
  if (!type) [[unlikely]]
    type = service(name.text.data()).release();
  return reinterpret_cast<PyTypeObject *>(type.ptr());
}

template <Literal name>
bool isInstance(PyObject *value) {
  return PyObject_TypeCheck(value, serviceType<name>());
}

/// Raises `type` with a message that leads with the user's line.
[[noreturn, gnu::cold]] void raiseAtCaller(PyObject *type, const std::string &message);

/// A short repr of `value`, with its type.
std::string quote(py::handle value);

/// Lets Ctrl-C stop a wait or a run on the host. The caller need not hold the interpreter lock.
void checkSignals();

} // namespace despina::python
