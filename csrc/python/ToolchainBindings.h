#pragma once

#include "python/Package.h"
#include "runtime/assembler/Assembler.h"

namespace despina::python {

/// The assemblers that the current settings lead to.
runtime::Toolchain currentToolchain();

/// Binds the table of chips and the assemblers.
void bindToolchain(py::module_ &module);

} // namespace despina::python
