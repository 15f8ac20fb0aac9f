#include "python/Tensors.h"

#include "python/TorchTensors.h"

#include <pybind11/stl.h>

namespace despina::python {

namespace {

// The layouts and numbers of DLPack 1.x.

struct DLTensor {
  void *data;
  int32_t deviceType;
  int32_t deviceIndex;
  int32_t rank;
  uint8_t typeCode;
  uint8_t typeBits;
  uint16_t typeLanes;
  int64_t *shape;
  int64_t *strides;
  uint64_t byteOffset;
};

enum DeviceType : uint8_t { Cpu = 1, Cuda = 2, PinnedCpu = 3 };
enum TypeCode : uint8_t {
  Int = 0,
  UInt = 1,
  Float = 2,
  BFloat = 4,
  Bool = 6,
  E4M3 = 10,
  E5M2 = 12
};

} // namespace

struct ExchangeApi {
  uint32_t majorVersion;
  uint32_t minorVersion;
  const ExchangeApi *older;
  std::array<void *, 3> managedTensorFunctions;
  int (*view)(void *object, DLTensor *tensor);
  int (*currentStream)(int32_t deviceType, int32_t deviceIndex, void **stream);
};

namespace {

const ExchangeApi *findApi(PyTypeObject *type) {
  const py::object capsule =
      service("exchange_api")(py::handle(reinterpret_cast<PyObject *>(type)));
  if (!PyCapsule_IsValid(capsule.ptr(), "dlpack_exchange_api"))
    return nullptr;
  const auto *api =
      static_cast<const ExchangeApi *>(PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api"));
  while (api && api->majorVersion != 1)
    api = api->older;
  return api && api->view && api->currentStream ? api : nullptr;
}

/// Each entry holds a reference to its type, so that no other type can take its address.
std::array<std::pair<PyTypeObject *, const ExchangeApi *>, 8> knownApis;

[[gnu::cold, gnu::noinline]] const ExchangeApi *learnApi(PyTypeObject *type) {
  static size_t misses = 0;
  const ExchangeApi *api = findApi(type);
  Py_INCREF(type);
  PyTypeObject *evicted = std::exchange(knownApis[misses++ % knownApis.size()], {type, api}).first;
  Py_XDECREF(evicted);
  return api;
}

const ExchangeApi *apiOf(PyTypeObject *type) {
  for (const auto &[knownType, api] : knownApis)
    if (knownType == type) [[likely]]
      return api;
  return learnApi(type);
}

std::optional<Scalar> typeOf(const DLTensor &tensor) {
  const unsigned bits = tensor.typeBits;
  if (tensor.typeLanes != 1 || bits < 8 || bits > 64)
    return std::nullopt;
  const int doublings = std::countr_zero(bits / 8);
  switch (tensor.typeCode) {
  case Int:
    return Scalar(int(Scalar::Int8) + doublings);
  case UInt:
    return Scalar(int(Scalar::UInt8) + doublings);
  case Float:
    return bits == 16 ? Scalar::Float16 : bits == 32 ? Scalar::Float32 : Scalar::Float64;
  case BFloat:
    return Scalar::BFloat16;
  case Bool:
    return Scalar::Bool;
  case E4M3:
    return Scalar::Float8E4;
  case E5M2:
    return Scalar::Float8E5;
  default:
    return std::nullopt;
  }
}

[[gnu::cold, gnu::noinline]] runtime::MemoryRange storageInPython(PyObject *object) {
  const auto [begin, end] =
      service("storage_range")(py::handle(object)).cast<std::pair<uint64_t, uint64_t>>();
  return {begin, end};
}

/// Declines whatever is unusual, so that Python can deal with it or explain.
std::optional<TensorView> viewThrough(const ExchangeApi &api, PyObject *object) {
  DLTensor tensor;
  if (api.view(object, &tensor) != 0) [[unlikely]] {
    PyErr_Clear();
    return std::nullopt;
  }
  const std::optional<Scalar> type = typeOf(tensor);
  const bool onHost = tensor.deviceType == Cpu || tensor.deviceType == PinnedCpu;
  if (!type || (!onHost && tensor.deviceType != Cuda) || isLazilyNegated(object))
    return std::nullopt;
  const uint64_t address = reinterpret_cast<uint64_t>(tensor.data) + tensor.byteOffset;
  const runtime::MemoryRange span =
      spanOf(address, bytesOf(*type), {tensor.shape, size_t(tensor.rank)}, tensor.strides);
  const std::optional<runtime::MemoryRange> storage = torchStorage(object, address, bytesOf(*type));
  const bool lacksMemory = address == 0 || (storage && storage->begin == 0);
  if (lacksMemory && span.begin != span.end) [[unlikely]]
    return std::nullopt;
  return TensorView{address,
                    span,
                    storage ? *storage : storageInPython(object),
                    *type,
                    onHost ? runtime::hostDevice : tensor.deviceIndex,
                    &api};
}

std::optional<TensorView> viewInPython(PyObject *object) {
  const py::object facts = service("describe_tensor")(py::handle(object));
  if (facts.is_none())
    return std::nullopt;
  using Range = std::pair<uint64_t, uint64_t>;
  const auto [address, typeName, device, span, storage, isBorrowedArray] =
      facts.cast<std::tuple<uint64_t, std::string, int, Range, Range, bool>>();
  return TensorView{address,
                    {span.first, span.second},
                    {storage.first, storage.second},
                    parseScalar(typeName).value(),
                    device,
                    nullptr,
                    isBorrowedArray};
}

} // namespace

runtime::MemoryRange spanOf(uint64_t address, unsigned elementBytes, std::span<const int64_t> shape,
                            const int64_t *strides) {
  runtime::MemoryRange span{address, address + elementBytes};
  int64_t denseStride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis] == 0)
      return {address, address};
    const int64_t stride = strides ? strides[axis] : denseStride;
    (stride < 0 ? span.begin : span.end) += uint64_t(shape[axis] - 1) * stride * elementBytes;
    denseStride *= strides ? 1 : shape[axis];
  }
  return span;
}

std::optional<TensorView> viewThroughApi(PyObject *object) {
  const ExchangeApi *api = apiOf(Py_TYPE(object));
  return api ? viewThrough(*api, object) : std::nullopt;
}

std::optional<TensorView> inspectTensor(PyObject *object) {
  const std::optional<TensorView> view = viewThroughApi(object);
  return view ? view : viewInPython(object);
}

void *currentStream(const ExchangeApi *api, runtime::DeviceIndex device) {
  if (!api)
    return std::bit_cast<void *>(service("current_stream")(device).cast<uintptr_t>());
  void *stream = nullptr;
  if (api->currentStream(Cuda, device, &stream) != 0)
    throw py::error_already_set();
  return stream;
}

} // namespace despina::python
