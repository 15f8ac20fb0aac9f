#include "python/TorchStorage.h"

#include <dlfcn.h>

namespace despina::python {

namespace {

/// Takes an `at::Tensor *`, and gives 0 if it succeeds.
using Query = int32_t (*)(void *tensor, int64_t *answer);

struct Shim {
  /// `torch.Tensor`, or null until one of those has been seen.
  PyTypeObject *type = nullptr;
  Query storageBytes = nullptr;
  Query storageOffset = nullptr;
} shim;

/// The object's `at::Tensor`, which is one pointer, follows its header.
void **handleOf(PyObject *tensor) { return reinterpret_cast<void **>(tensor + 1); }

[[gnu::cold, gnu::noinline]] bool learnShim(PyObject *tensor) {
  const py::handle torch = PyDict_GetItem(PyImport_GetModuleDict(), interned<"torch">());
  const py::object type = py::getattr(torch ? torch : Py_None, "Tensor", py::none());
  if (type.is_none() || !PyObject_TypeCheck(tensor, reinterpret_cast<PyTypeObject *>(type.ptr())))
    return false;
  // That layout is no part of the stable interface, so it is checked against `_cdata`.
  const py::object implementation = py::getattr(tensor, "_cdata", py::int_(0));
  void *library = dlopen("libtorch_cpu.so", RTLD_LAZY | RTLD_NOLOAD);
  if (library && PyLong_AsVoidPtr(implementation.ptr()) == *handleOf(tensor)) {
    shim.storageBytes = reinterpret_cast<Query>(dlsym(library, "aoti_torch_get_storage_size"));
    shim.storageOffset = reinterpret_cast<Query>(dlsym(library, "aoti_torch_get_storage_offset"));
  }
  shim.type = reinterpret_cast<PyTypeObject *>(type.inc_ref().ptr());
  return true;
}

} // namespace

std::optional<runtime::MemoryRange> torchStorage(PyObject *tensor, uint64_t address,
                                                 unsigned elementBytes) {
  if (shim.type ? !PyObject_TypeCheck(tensor, shim.type) : !learnShim(tensor)) [[unlikely]]
    return std::nullopt;
  if (address == 0) // It is empty, wherever its storage is.
    return runtime::MemoryRange();
  int64_t bytes = 0, offset = 0;
  if (!shim.storageBytes || !shim.storageOffset || shim.storageBytes(handleOf(tensor), &bytes) ||
      shim.storageOffset(handleOf(tensor), &offset)) [[unlikely]]
    return std::nullopt;
  const uint64_t begin = address - offset * elementBytes;
  return runtime::MemoryRange{begin, begin + bytes};
}

} // namespace despina::python
