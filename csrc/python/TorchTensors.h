// What DLPack does not say of PyTorch's tensors, found with no Python call.
//
// The functions are looked up by name in the library that is loaded, so one build serves every
// release. Where one is missing, Python is asked.
#pragma once

#include "python/Package.h"
#include "runtime/launch/Launch.h"

namespace despina::python {

/// `address` is that of the first element of `tensor`, which its exchange API has just read.
/// Nothing if the tensor is another library's.
std::optional<runtime::MemoryRange> torchStorage(PyObject *tensor, uint64_t address,
                                                 unsigned elementBytes);

/// Whether the tensor's values are the negations of those in its memory.
bool isLazilyNegated(PyObject *tensor);

/// Whether PyTorch was handed the tensor's memory, as by `from_dlpack`, and did not allocate it.
/// False for another library's tensor.
bool hasBorrowedStorage(PyObject *tensor);

/// Tells one of PyTorch's storages from the others that are alive. Null for any other tensor.
const void *storageIdentity(PyObject *tensor);

/// False if this thread has never added to a graph of autograd's, and is running none.
bool hasAutogradRecorded();

/// Tells autograd of one launch's writes, by the rule in `despina._device.autograd`.
class WriteNotices {
public:
  /// `argument` may be any library's tensor. Gives PyTorch's tensor if the rule must be asked, and
  /// otherwise null.
  py::object add(PyObject *argument, bool fillsStorage);

private:
  std::optional<bool> isInFunction;
};

} // namespace despina::python
