// What `explain` and `doctor` ask of the runtime.
#pragma once

#include <pybind11/pybind11.h>

namespace despina::python {

void bindInspection(pybind11::module_ &module);

} // namespace despina::python
