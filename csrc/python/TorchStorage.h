// Finds the storage of one of PyTorch's tensors with no Python call, through its stable C shim.
#pragma once

#include "python/Package.h"
#include "runtime/launch/Launch.h"

namespace despina::python {

/// `address` is that of the first element of `tensor`, which its exchange API has just read.
/// Nothing if the tensor is another library's.
std::optional<runtime::MemoryRange> torchStorage(PyObject *tensor, uint64_t address,
                                                 unsigned elementBytes);

} // namespace despina::python
