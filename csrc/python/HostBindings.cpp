#include "python/HostBindings.h"

#include "python/Paths.h"
#include "python/Remarks.h"
#include "runtime/host/OpenMp.h"
#include "runtime/host/Team.h"

#include <pybind11/stl.h>

using namespace pybind11::literals;

namespace despina::python {

using namespace runtime;

namespace {

/// `torch.get_num_threads`, or null until the program has imported PyTorch.
py::handle torchThreadCounter() {
  static py::handle counter;
  if (!counter) [[unlikely]] {
    const py::handle torch = PyDict_GetItem(PyImport_GetModuleDict(), interned<"torch">());
    if (torch && py::hasattr(torch, "get_num_threads")) {
      counter = attribute<"get_num_threads">(torch).release();
      adoptTorchThreads();
    }
  }
  return counter;
}

py::dict describe(const cpu::Manifest &manifest) {
  py::list assertions;
  for (const auto &[message, shape, stack, failure] : manifest.assertions) {
    py::list positions;
    for (const auto &[file, line, column] : stack)
      positions.append(py::make_tuple(pathObject(file), line, column));
    assertions.append(py::dict("message"_a = message, "shape"_a = shape, "stack"_a = positions,
                               "failure"_a = failure));
  }
  return py::dict("entry"_a = manifest.entry, "scratch_bytes"_a = manifest.scratchBytes,
                  "waits"_a = manifest.waits, "prints"_a = manifest.prints,
                  "assertions"_a = assertions);
}

py::dict describe(const HostBinary &binary) {
  py::dict recipe = describe(binary.manifest);
  recipe["disjoint"] = binary.disjoint;
  return py::dict("object"_a = py::bytes(binary.object), "recipe"_a = recipe,
                  "remarks"_a = describeRemarks(binary.remarks), "listings"_a = binary.listings);
}

} // namespace

unsigned hostThreads() {
  const py::handle counter = torchThreadCounter();
  if (!counter)
    return defaultThreads();
  return own(PyObject_CallNoArgs(counter.ptr())).cast<unsigned>();
}

py::object describeProcessor(const Target &target) {
  const cpu::Target *processor = target.processor;
  if (!processor)
    return py::none();
  return py::dict("name"_a = processor->name, "triple"_a = processor->triple,
                  "level"_a = processor->processor, "features"_a = processor->features,
                  "vector_bits"_a = 8 * processor->vectorBytes);
}

py::dict describeHostBinary(HostKernel &kernel, bool general, bool withListings) {
  Compilation listed = kernel.compilation;
  listed.options.general = general;
  listed.options.keepListings = true;
  PendingHostBinary pending;
  const HostBinary *binary = nullptr;
  {
    const py::gil_scoped_release released;
    binary = withListings ? &await(pending = startCompilingForHost(listed), checkSignals)
                          : &kernel.binary(general, checkSignals);
  }
  return describe(*binary);
}

void bindHost(py::module_ &module) {
  module.def(
      "native_target",
      [](const std::string &level) { return nativeTarget(*currentSettings(), level); },
      "level"_a = "");
  module.def("host_threads", hostThreads);
}

} // namespace despina::python
