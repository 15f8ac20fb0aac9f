// NativeKernel: the half of a CompiledKernel that a launch uses.
#pragma once

#include "python/Reads.h"
#include "python/Specializer.h"
#include "runtime/launch/Kernel.h"

namespace despina::python {

using Grid = std::array<uint32_t, 3>;

/// Reads one to three extents. Raises TypeError or ValueError, naming the kernel.
Grid readGrid(py::handle grid, const std::string &kernelName);

struct NativeKernel {
  std::unique_ptr<runtime::Kernel> kernel;
  /// What compilation read, and the Python object that owns that.
  const Reads *reads = nullptr;
  py::object readsOwner;
  bool cooperative = false;
  bool dependent = false;

  bool isCurrent() const { return reads->areCurrent(); }

  /// Queues the grid on `stream` of a card, or runs it on the host.
  void launch(const Specializer &arguments, const Grid &grid, runtime::DeviceIndex device,
              void *stream) const;
};

void bindNativeKernel(py::module_ &module);

} // namespace despina::python
