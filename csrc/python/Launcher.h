// Launcher: `kernel[grid](...)` in C++.
//
// A kernel is a stack of layers: a JITFunction under any number of Heuristics and Autotuners. Each
// has a Python `run` method that adds keywords and calls the next one's. When no layer's `run` has
// been replaced, the launcher does the work of them all on one Call. It returns to Python only to
// compile, to tune, and to call the user's own functions. A repeated launch skips the layers: see
// Shortcuts.h.
#pragma once

#include "python/Shortcuts.h"

namespace despina::python {

/// Does `kernel[grid](...)`, and returns the CompiledKernel.
py::object launch(py::handle kernel, py::handle grid, const Passed &passed);

void bindLauncher(py::module_ &module);

} // namespace despina::python
