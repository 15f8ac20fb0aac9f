// What the walker knows at one point of a function.
#pragma once

#include "frontend/Objects.h"

namespace despina::frontend {

/// The IR has no jumps, so `return`, `break` and `continue` set flags, and what follows them is
/// guarded. Each flag is a Python bool where it is known, and a tensor elsewhere.
struct Exits {
  /// The rest of this iteration, or outside a loop of this function, does not run.
  py::object skips = py::bool_(false);
  /// The innermost loop runs no further iteration.
  py::object stops = py::bool_(false);
  py::object returned = py::bool_(false);
  /// What was returned, if `returned` holds. Null until a `return` has been met.
  py::object result;
};

inline bool isTrue(py::handle flag) { return flag.ptr() == Py_True; }
inline bool isFalse(py::handle flag) { return flag.ptr() == Py_False; }

struct Scope {
  py::dict variables;
  Exits exits;
  /// The variables as the innermost loop's iteration began; null outside a loop.
  py::object atLoopEntry;

  /// A scope that can change without changing this one.
  Scope fork() const { return {field<"copy">(variables)(), exits, atLoopEntry}; }
  bool isInLoop() const { return static_cast<bool>(atLoopEntry); }
};

/// Stands for a variable that has no one value here. Only reading it is a mistake.
inline py::object unavailable(const std::string &reason) { return hook<"Unavailable">()(reason); }
inline bool isAvailable(py::handle value) { return value && !isInstance<"Unavailable">(value); }

/// `dictionary[key]`, or null.
inline py::object find(py::handle dictionary, py::handle key) {
  return py::reinterpret_borrow<py::object>(PyDict_GetItem(dictionary.ptr(), key.ptr()));
}

} // namespace despina::frontend
