// Reads a tensor's address, type and device.
//
// A type that offers DLPack's C exchange API is read through that, with no Python call. Anything
// else with `data_ptr()` and `dtype` is read by `despina._device.tensors`.
#pragma once

#include "python/Package.h"
#include "runtime/launch/Launch.h"
#include "support/Scalar.h"

namespace despina::python {

/// The device of a stand-in, such as a MockTensor or a tensor on PyTorch's `meta` device.
inline constexpr runtime::DeviceIndex noDevice = -2;

struct ExchangeApi;

struct TensorView {
  uint64_t address = 0;
  /// From its first element to the end of its last.
  runtime::MemoryRange span;
  /// All that a kernel may reach through it. `anyMemory` if that is not known.
  runtime::MemoryRange storage;
  Scalar type = Scalar::UInt8;
  runtime::DeviceIndex device = noDevice;
  /// Null if it was read in Python.
  const ExchangeApi *api = nullptr;
  /// It is an array whose storage somebody else allocated. PyTorch's tensors are asked apart.
  bool isBorrowedArray = false;
};

/// Nothing if `object` is not a tensor.
std::optional<TensorView> inspectTensor(PyObject *object);

/// Nothing unless the exchange API can read it.
std::optional<TensorView> viewThroughApi(PyObject *object);

/// The bytes from the first element of a strided array to its last.
runtime::MemoryRange spanOf(uint64_t address, unsigned elementBytes, std::span<const int64_t> shape,
                            const int64_t *strides);

/// The stream that the tensors' library is now using on `device`. `api` may be null.
void *currentStream(const ExchangeApi *api, runtime::DeviceIndex device);

} // namespace despina::python
