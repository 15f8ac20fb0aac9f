// The frontend as Python sees it: `_C.lower`, and `_C.semantics` for `despina.language`.
#pragma once

#include <pybind11/pybind11.h>

namespace despina::python {

void bindFrontend(pybind11::module_ &module);

} // namespace despina::python
