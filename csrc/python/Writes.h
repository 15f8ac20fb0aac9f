// Writes: before a launch, finds the tensors that it may write, and tells autograd of them.
#pragma once

#include "python/Specializer.h"
#include "runtime/launch/Kernel.h"

namespace despina::python {

/// Those among the arguments.
void noteWrittenArguments(runtime::Kernel &kernel, const runtime::Launch &launch,
                          const Specializer &arguments);

/// Those that the kernel finds by their addresses. Gives the `Launch::pointees`.
std::vector<runtime::MemoryRange> noteWrittenPointees(runtime::Kernel &kernel,
                                                      const runtime::Launch &launch,
                                                      const Specializer &arguments);

void bindWrites(py::module_ &module);

} // namespace despina::python
