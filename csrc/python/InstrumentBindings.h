// Bindings for the instrumented kernels of `despina check` and `despina profile`.
#pragma once

#include "python/Package.h"

namespace despina::python {

void bindInstruments(py::module_ &module);

} // namespace despina::python
