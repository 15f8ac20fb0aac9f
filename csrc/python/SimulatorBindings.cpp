#include "python/SimulatorBindings.h"

#include "python/Paths.h"
#include "sim/Simulator.h"

#include <pybind11/stl.h>

namespace py = pybind11;
using namespace py::literals;

namespace despina {
namespace {

/// Raises `_C.sim.Fault` in place of the error that a user's launch would give.
template <class Body>
auto reportingFaults(py::handle faultType, Body body) {
  try {
    return body();
  } catch (const sim::Fault &fault) {
    py::object error = faultType(fault.what());
    error.attr("check") = sim::nameOf(fault.check);
    error.attr("program") = py::tuple(py::cast(fault.program));
    error.attr("thread") = fault.thread;
    py::list stack;
    for (const SourcePosition &position : fault.stack)
      stack.append(py::make_tuple(python::pathObject(position.file), position.line));
    error.attr("stack") = stack;
    py::set_error(faultType, error);
    throw py::error_already_set();
  }
}

/// Returns what the kernel printed.
std::string run(const sim::Program &program, sim::Launch launch,
                const std::vector<std::string> &parameters) {
  std::vector<const void *> pointers;
  for (const std::string &bytes : parameters)
    pointers.push_back(bytes.data());
  std::string printed;
  launch.parameters = pointers;
  launch.print = [&](std::string_view text) { printed += text; };
  launch.poll = [] {
    if (PyErr_CheckSignals())
      throw py::error_already_set();
  };
  program.run(launch);
  return printed;
}

} // namespace

void bindSimulator(py::module_ &parent) {
  py::module_ module = parent.def_submodule("sim", "Runs PTX on host memory.");
  const py::handle fault = py::exception<sim::Fault>(module, "Fault");

  using Storage = std::tuple<std::string, uint64_t, uint64_t>;
  py::class_<sim::Program>(module, "Program")
      .def(py::init([fault](std::string_view ptx) {
        return reportingFaults(fault, [&] { return sim::Program(ptx); });
      }))
      .def(
          "run",
          [fault](const sim::Program &program, std::string entry, std::array<uint32_t, 3> grid,
                  uint32_t threads, uint32_t sharedBytes,
                  const std::vector<std::string> &parameters, const std::vector<Storage> &storages,
                  bool anyMappedMemory, unsigned arch, uint64_t seed, bool excusesTensorFences) {
            sim::Launch launch{std::move(entry), grid, threads, sharedBytes, {}, {},
                               anyMappedMemory,  arch, seed};
            launch.excusesTensorFences = excusesTensorFences;
            for (const auto &[name, address, bytes] : storages)
              launch.allocations.push_back({name, address, bytes});
            return reportingFaults(fault, [&] { return run(program, launch, parameters); });
          },
          "entry"_a, "grid"_a, "threads"_a, "shared_bytes"_a, "parameters"_a, "allocations"_a,
          "any_mapped_memory"_a, "arch"_a, "seed"_a, "excuses_tensor_fences"_a = false);

  module.def(
      "encode_tensor_map",
      [fault](uint32_t elementBytes, uint32_t swizzleBytes, uint64_t base,
              std::vector<uint64_t> extents, std::vector<uint64_t> strides,
              std::vector<uint32_t> box, std::optional<uint32_t> dataType, bool fillsNan) {
        const sim::EncodedTensorMap map = reportingFaults(fault, [&] {
          return sim::encodeTensorMap(
              {elementBytes, swizzleBytes, base, extents, strides, box, dataType, fillsNan});
        });
        return py::bytes(reinterpret_cast<const char *>(map.data()), map.size());
      },
      "element_bytes"_a, "swizzle_bytes"_a, "base"_a, "extents"_a, "byte_strides"_a, "box"_a,
      "data_type"_a = py::none(), "fills_nan"_a = false);

  module.def(
      "run_inline_ptx",
      [fault](std::string_view snippet, std::string_view constraints,
              const std::vector<uint64_t> &inputs, size_t count) {
        return reportingFaults(
            fault, [&] { return sim::runInlinePtx(snippet, constraints, inputs, count); });
      },
      "snippet"_a, "constraints"_a, "inputs"_a, "count"_a);
}

} // namespace despina
