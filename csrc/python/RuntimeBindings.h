#pragma once

#include "python/Package.h"

namespace despina::python {

/// Binds the settings, targets, cache, assembler and cards, and translates the core's exceptions.
void bindRuntime(py::module_ &module);

} // namespace despina::python
