#include "python/InspectionBindings.h"

#include "python/NativeKernel.h"
#include "runtime/Errors.h"
#include "support/LaunchRules.h"

#include <pybind11/stl.h>

namespace despina::python {

using namespace runtime;

/// Runs the launcher's own checks, and launches nothing. The tensors may be on any device.
static bool passesGuards(const NativeKernel &native, const Signature &signature, py::handle grid,
                         const py::tuple &positional) {
  auto *kernel = dynamic_cast<PtxKernel *>(native.kernel.get());
  if (!kernel)
    throw UsageError("only a kernel that is compiled to PTX has guards to check");
  Call call(signature, itemsOf(positional.ptr()));
  call.complete();
  const Specializer arguments(call);
  const Launch launch{readGrid(grid, signature.kernelName), arguments.parameters, arguments.storage,
                      hostDevice, checkSignals};
  if (launch.programs() == 0)
    return true;
  TensorMapList tensorMaps;
  const py::gil_scoped_release released;
  return kernel->passesGuards(launch, tensorMaps);
}

void bindInspection(py::module_ &module) {
  module.def("launch_rules", rules::source);
  module.def("passes_guards", passesGuards);
  module.def("simulator_target",
             [](unsigned arch) { return Target{Backend::Simulator, arch, arch}; });
}

} // namespace despina::python
