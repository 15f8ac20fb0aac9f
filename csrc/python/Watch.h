// Watch: tells when anything that a launch has looked up in Python may have changed.
//
// Python reports each change to a watched dictionary or class, and every report starts a new
// edition. What was read from a watched object is therefore true, and what the object holds is
// alive, for as long as the edition lasts. Python can do this from 3.12 on.
#pragma once

#include "python/Package.h"

namespace despina::python {

/// Needs the interpreter lock, as does everything here.
inline uint64_t edition = 0;

/// Each returns false if it cannot be watched. Call it before reading what it is to vouch for.
bool watchItems(py::handle dictionary);
/// The object's own attributes and those of its class, but for `best_config` and `nargs`, which an
/// autotuner sets on every launch.
bool watchAttributes(py::handle object);

/// The object's `__dict__`, borrowed, or null.
PyObject *attributesOf(PyObject *object);

} // namespace despina::python
