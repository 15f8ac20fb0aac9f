// Uses: an operator or an attribute of a user's object runs Python, as a call does, and what that
// reads may change. So `despina.language._uses` is told of it.
#pragma once

#include "frontend/Objects.h"

namespace despina::frontend {

inline bool mayRunPython(py::handle value) {
  PyObject *object = value.ptr();
  return !(PyLong_Check(object) || PyFloat_Check(object) || PyUnicode_Check(object) ||
           PyTuple_Check(object) || PyModule_Check(object) || PySlice_Check(object) ||
           value.is_none() || isTensor(value) || isInstance<"dtype">(value));
}

/// `operation` is an operator's node, or the name of one of Python's functions.
template <typename... Operands>
void noteUse(const auto &operation, const Operands &...operands) {
  if ((mayRunPython(operands) || ...)) [[unlikely]]
    hook<"note_use">()(operation, operands...);
}

inline bool truthNoted(py::handle value) {
  noteUse("bool", value);
  return py::bool_(py::reinterpret_borrow<py::object>(value));
}

} // namespace despina::frontend
