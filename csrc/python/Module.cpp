#include "gpu/ir/Registration.h"
#include "python/FrontendBindings.h"
#include "python/InspectionBindings.h"
#include "python/InstrumentBindings.h"
#include "python/Launcher.h"
#include "python/NativeKernel.h"
#include "python/RuntimeBindings.h"
#include "python/SimulatorBindings.h"

PYBIND11_MODULE(_C, module) {
  using namespace despina::python;
  module.doc() = "Despina's compiler and runtime.";
  despina::gpu::registerDialect();
  bindFrontend(module);
  bindRuntime(module);
  bindReads(module);
  bindNativeKernel(module);
  bindLauncher(module);
  bindInspection(module);
  bindInstruments(module);
  despina::bindSimulator(module);
}
