// `_C.sim`: runs arbitrary PTX in the simulator, for its own tests.
#pragma once

#include <pybind11/pybind11.h>

namespace despina {

void bindSimulator(pybind11::module_ &parent);

} // namespace despina
