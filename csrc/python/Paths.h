#pragma once

#include "python/Package.h"

namespace despina::python {

/// A path as Python's own functions give it. Its bytes need not be UTF-8.
inline py::object pathObject(const std::string &path) {
  return own(PyUnicode_DecodeFSDefault(path.c_str()));
}

} // namespace despina::python
