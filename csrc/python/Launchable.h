// Launchable: the base class that gives a kernel its `[grid]`.
#pragma once

#include "python/Package.h"

namespace despina::python {

py::object makeLaunchable();

} // namespace despina::python
