// What Python sees of the native back end.
#pragma once

#include "python/Package.h"
#include "runtime/host/HostKernel.h"

namespace despina::python {

/// How many threads a native launch from this thread may use: as many as PyTorch would.
unsigned hostThreads();

/// None unless the target is native.
py::object describeProcessor(const runtime::Target &target);

py::dict describeHostBinary(runtime::HostKernel &kernel, bool general, bool withListings);

void bindHost(py::module_ &module);

} // namespace despina::python
