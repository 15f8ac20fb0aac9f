#include "python/TorchTensors.h"

#include <dlfcn.h>

namespace despina::python {

namespace {

/// Takes an `at::Tensor *`, and gives 0 if it succeeds.
using Query = int32_t (*)(void *tensor, int64_t *answer);

/// Takes an `at::Tensor *`, or for a member of the implementation a `c10::TensorImpl *`.
using Test = bool (*)(void *tensor);

/// A function is null if it was not found.
struct Shim {
  /// `torch.Tensor`, or null until one of those has been seen.
  PyTypeObject *type = nullptr;
  Query storageBytes = nullptr;
  Query storageOffset = nullptr;
  Test isNegated = nullptr;
  /// Takes a `c10::StorageImpl *`.
  Test ownsItsMemory = nullptr;

  /// Whether all of the rest were found.
  bool reachesAutograd = false;
  Test isInference = nullptr;
  void (*bumpVersion)(void *tensor) = nullptr;
  /// -1 outside a backward pass.
  int (*graphTask)() = nullptr;
  bool (*isGraphRetained)() = nullptr;
  /// How many nodes this thread has made.
  uint64_t (*nodeCount)() = nullptr;
  bool (*isInferenceMode)() = nullptr;
  PyObject *isForwardGradEnabled = nullptr;
  bool (*isExcluded)(uint16_t dispatchKey) = nullptr;
  /// The dispatch key under which PyTorch's own operators raise versions.
  uint16_t versionKey = 0;
} shim;

/// The object's `at::Tensor`, which is one pointer, follows its header.
void *handleOf(PyObject *tensor) { return tensor + 1; }

void *implementationOf(PyObject *tensor) { return *static_cast<void **>(handleOf(tensor)); }

/// A `c10::TensorImpl` starts with its virtual table, its counts and its storage.
void *storageOf(PyObject *tensor) { return static_cast<void **>(implementationOf(tensor))[2]; }

bool isStorageInPlace(py::handle tensor) {
  try {
    const py::object storage = tensor.attr("untyped_storage")().attr("_cdata");
    return PyLong_AsVoidPtr(storage.ptr()) == storageOf(tensor.ptr());
  } catch (const py::error_already_set &) {
    return false;
  }
}

[[gnu::cold, gnu::noinline]] bool learnShim(PyObject *tensor) {
  const py::handle torch = PyDict_GetItem(PyImport_GetModuleDict(), interned<"torch">());
  const py::object type = py::getattr(torch ? torch : Py_None, "Tensor", py::none());
  if (type.is_none() || !PyObject_TypeCheck(tensor, reinterpret_cast<PyTypeObject *>(type.ptr())))
    return false;
  // That layout is no part of the stable interface, so it is checked against `_cdata`.
  const py::object implementation = py::getattr(tensor, "_cdata", py::int_(0));
  void *library = dlopen("libtorch_cpu.so", RTLD_LAZY | RTLD_NOLOAD);
  if (library && PyLong_AsVoidPtr(implementation.ptr()) == implementationOf(tensor)) {
    const auto find = [&]<typename Function>(Function &function, const char *name) {
      function = reinterpret_cast<Function>(dlsym(library, name));
      return function != nullptr;
    };
    find(shim.storageBytes, "aoti_torch_get_storage_size");
    find(shim.storageOffset, "aoti_torch_get_storage_offset");
    find(shim.isNegated, "_ZN2at6native6is_negERKNS_6TensorE");
    if (isStorageInPlace(tensor))
      find(shim.ownsItsMemory, "_ZN3c104impl3cow19has_simple_data_ptrERKNS_11StorageImplE");
    shim.isForwardGradEnabled =
        py::object(torch.attr("_C").attr("_is_fwd_grad_enabled")).release().ptr();
    shim.versionKey =
        py::int_(torch.attr("_C").attr("DispatchKey").attr("ADInplaceOrView")).cast<uint16_t>();
    shim.reachesAutograd =
        find(shim.isExcluded, "_ZN3c104impl28tls_is_dispatch_key_excludedENS_11DispatchKeyE") &&
        find(shim.isInference, "_ZN2at6native12is_inferenceERKNS_6TensorE") &&
        find(shim.nodeCount, "_ZN2at15sequence_number4peekEv") &&
        find(shim.bumpVersion, "_ZN5torch8autograd4impl12bump_versionERKN2at6TensorE") &&
        find(shim.graphTask, "_ZN5torch8autograd25get_current_graph_task_idEv") &&
        find(shim.isGraphRetained, "_ZN5torch8autograd33get_current_graph_task_keep_graphEv") &&
        find(shim.isInferenceMode, "_ZN3c1013InferenceMode10is_enabledEv");
  }
  shim.type = reinterpret_cast<PyTypeObject *>(type.inc_ref().ptr());
  return true;
}

bool isTorchTensor(PyObject *object) {
  return shim.type ? PyObject_TypeCheck(object, shim.type) : learnShim(object);
}

/// A `Function`'s forward pass, unlike `no_grad`, also turns forward differentiation off.
bool runsInForward() {
  return own(PyObject_CallNoArgs(shim.isForwardGradEnabled)).ptr() == Py_False &&
         !shim.isInferenceMode();
}

} // namespace

std::optional<runtime::MemoryRange> torchStorage(PyObject *tensor, uint64_t address,
                                                 unsigned elementBytes) {
  if (!isTorchTensor(tensor)) [[unlikely]]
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

bool isLazilyNegated(PyObject *tensor) {
  if (!isTorchTensor(tensor)) [[unlikely]]
    return false;
  return shim.isNegated ? shim.isNegated(handleOf(tensor))
                        : attribute<"is_neg">(tensor)().cast<bool>();
}

bool hasBorrowedStorage(PyObject *tensor) {
  if (!isTorchTensor(tensor)) [[unlikely]]
    return isInstance<"TensorWrapper">(tensor) &&
           hasBorrowedStorage(attribute<"base">(tensor).ptr());
  return !shim.ownsItsMemory || !storageOf(tensor) || !shim.ownsItsMemory(storageOf(tensor));
}

const void *storageIdentity(PyObject *tensor) {
  return isTorchTensor(tensor) && shim.ownsItsMemory ? storageOf(tensor) : nullptr;
}

bool hasAutogradRecorded() {
  return !shim.reachesAutograd || shim.nodeCount() != 0 || shim.graphTask() != -1;
}

py::object WriteNotices::add(PyObject *argument, bool fillsStorage) {
  if (!isTorchTensor(argument)) [[unlikely]]
    return isInstance<"TensorWrapper">(argument)
               ? add(attribute<"base">(argument).ptr(), fillsStorage)
               : py::object();
  if (shim.reachesAutograd) [[likely]] {
    void *handle = handleOf(argument);
    // An inference tensor has no version.
    if (shim.isInference(handle) || shim.isExcluded(shim.versionKey))
      return {};
    const bool isBackward = shim.graphTask() != -1;
    if (!fillsStorage && !isInFunction)
      isInFunction = isBackward || runsInForward();
    const bool mayRunAgain = isBackward && shim.isGraphRetained();
    if (!mayRunAgain && (fillsStorage || !*isInFunction)) [[likely]] {
      shim.bumpVersion(handle);
      return {};
    }
  }
  return py::reinterpret_borrow<py::object>(argument);
}

} // namespace despina::python
