// The language's values as Python objects.
//
// Inside a kernel every value is a Python object. A `tl.tensor` is computed at run time; tuples and
// aggregates hold other values; anything else is known at compile time, and is held bare, without
// its `tl.constexpr`.
#pragma once

#include "frontend/semantics/Session.h"

#include <pybind11/pybind11.h>

#include <functional>

namespace despina::frontend {

namespace py = pybind11;

/// A string literal as a template argument.
template <size_t Size>
struct Text {
  constexpr Text(const char (&literal)[Size]) { std::copy_n(literal, Size, characters); }
  char characters[Size];
};
template <size_t Size>
Text(const char (&)[Size]) -> Text<Size>;

/// The Python string `Name`, made once.
template <Text Name>
py::handle interned() {
  static PyObject *const string = PyUnicode_InternFromString(Name.characters);
  return string;
}

/// `object.Name`.
template <Text Name>
py::object field(py::handle object) {
  return object.attr(interned<Name>());
}

/// `despina.language._hooks`: the language's classes, and what is easier said in Python.
py::module_ hooks();
/// One of its members, looked up once.
template <Text Name>
py::handle hook() {
  static PyObject *found = nullptr; // The GIL guards it, and a race finds the same object twice.
  if (!found)
    found = field<Name>(hooks()).release().ptr();
  return found;
}

template <Text Class>
bool isInstance(py::handle object) {
  return PyObject_TypeCheck(object.ptr(), reinterpret_cast<PyTypeObject *>(hook<Class>().ptr()));
}

/// What a `tl.tensor` holds as its `handle`.
struct TensorHandle {
  Value value;
  uint64_t session;
};

inline bool isTensor(py::handle object) { return isInstance<"tensor">(object); }
inline bool isNumber(py::handle object) {
  return PyLong_Check(object.ptr()) || PyFloat_Check(object.ptr());
}
py::object makeTensor(const Value &value);
/// Throws Mistake if `tensor` belongs to another kernel.
Value &valueIn(py::handle tensor);
/// Throws Mistake unless `object` is a tensor or a number.
Operand toOperand(py::handle object);
py::object toPython(const Literal &literal);
/// A tensor's type, or a compile-time value itself, for a message.
std::string describe(py::handle object);

/// What a kernel sees of an object from outside: no `tl.constexpr`, lists or NumPy scalars.
py::object normalize(py::handle object);

/// The members of a tuple or an aggregate; nothing for any other object.
std::optional<py::tuple> partsOf(py::handle object);
/// A tuple or an aggregate of the same kind as `like`.
py::object withParts(py::handle like, const py::tuple &parts);
/// `object`, with `replace` applied to everything in it that has no parts.
py::object mapLeaves(py::handle object, const std::function<py::object(py::handle)> &replace);
py::object mapTensors(py::handle object, const std::function<Value(const Value &)> &replace);
/// Combines the corresponding leaves of two objects. Gives null if they are built differently, or
/// if `combine` does.
py::object zipLeaves(py::handle first, py::handle second,
                     const std::function<py::object(py::handle, py::handle)> &combine);
/// Whether two compile-time values are interchangeable. `1` and `1.0` are not.
bool isSameConstant(py::handle first, py::handle second);
/// `object` with its numbers made tensors, as assigning or returning it does.
py::object decay(py::handle object);

} // namespace despina::frontend
