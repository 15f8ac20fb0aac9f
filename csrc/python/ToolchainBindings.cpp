#include "python/ToolchainBindings.h"

#include "gpu/target/Target.h"
#include "python/Paths.h"
#include "runtime/Errors.h"

#include <pybind11/stl.h>

using namespace pybind11::literals;

namespace despina::python {

using namespace runtime;

namespace {

std::vector<std::string> packageRoots() {
  std::vector<std::string> roots;
  for (const py::handle root : service("package_roots")())
    roots.push_back(own(PyUnicode_EncodeFSDefault(root.ptr())).cast<std::string>());
  return roots;
}

py::tuple assemble(std::string ptx, const std::string &target) {
  const std::optional<unsigned> chip = gpu::parseArch(target);
  if (!chip)
    throw UsageError("a target is such as \"sm_90\", got '" + target + "'");
  Toolchain toolchain = currentToolchain();
  toolchain.mayUseDriver = false; // it yields no cubin
  Assembly assembly;
  {
    const py::gil_scoped_release released;
    assembly = toolchain.assemble(ptx, *chip);
  }
  return py::make_tuple(py::bytes(assembly.cubin), assembly.log);
}

std::optional<std::pair<py::object, std::string>> bestPtxas(unsigned chip) {
  const std::vector<Ptxas> ranked = currentToolchain().rankedFor(chip);
  if (ranked.empty())
    return std::nullopt;
  return std::pair(pathObject(ranked.front().path), ranked.front().release().name());
}

py::dict describeToolchain() {
  py::list programs;
  for (const Ptxas &program : currentToolchain().programs)
    programs.append(py::make_tuple(pathObject(program.path), program.release().name()));
  return py::dict("ptxas"_a = programs, "driver"_a = pathObject(currentSettings()->driverLibrary));
}

void bindChips(py::module_ &module) {
  using gpu::Chip;
  py::class_<Chip>(module, "Chip")
      .def_readonly("shared_bytes", &Chip::sharedBytes)
      .def_readonly("threads", &Chip::threads)
      .def_readonly("programs", &Chip::programs)
      .def_readonly("processors", &Chip::processors)
      .def_readonly("memory_bytes", &Chip::memoryBytes)
      .def_property_readonly("registers", [](const Chip &) { return Chip::Registers; })
      .def_property_readonly("shared_bytes_per_program", &Chip::sharedBytesPerProgram);
  module.def("chip_for", gpu::chipFor);
  module.def("has_tensor_memory", [](unsigned arch, bool forIntegers) {
    return gpu::Target{arch}.has(forIntegers ? gpu::TensorMemoryIntegers
                                             : gpu::TensorMemoryProducts);
  });
  module.def("parse_arch", gpu::parseArch);
  module.attr("OLDEST_ARCH") = gpu::OldestArch;
}

} // namespace

/// The search is repeated only when a setting changes.
Toolchain currentToolchain() {
  static std::weak_ptr<const Settings> searchedWith;
  static Toolchain toolchain;
  // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): Python code runs below.
  const std::shared_ptr<const Settings> settings = currentSettings();
  if (searchedWith.lock() != settings) {
    toolchain = Toolchain::find(packageRoots(), *settings);
    searchedWith = settings;
  }
  return toolchain;
}

void bindToolchain(py::module_ &module) {
  bindChips(module);
  module.def("assemble", assemble, "ptx"_a, "target"_a);
  module.def("ptxas", bestPtxas, "chip"_a = 90);
  module.def("ptxas_path", [] {
    const auto best = bestPtxas(90);
    return best ? best->first : py::str();
  });
  module.def("toolchain", describeToolchain);
}

} // namespace despina::python
