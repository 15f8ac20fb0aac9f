#include "python/Writes.h"

#include "python/TorchTensors.h"

#include <pybind11/stl.h>

#include <atomic>
#include <bit>

namespace despina::python {

using namespace runtime;

namespace {

using Range = std::pair<uint64_t, uint64_t>;

Range asPair(MemoryRange range) { return {range.begin, range.end}; }

/// The instances of `type` that the collector lists in `generation`, or that those hold directly.
/// No other thread may run meanwhile, since some of the objects listed are still being made.
py::list instancesOf(const py::type &type, const py::object &generation, bool isTracked) {
  struct Search {
    PyTypeObject *type;
    std::vector<py::object> found;
  } search{reinterpret_cast<PyTypeObject *>(type.ptr())};
  const auto visit = [](PyObject *object, void *state) {
    auto &[wanted, found] = *static_cast<Search *>(state);
    if (PyObject_TypeCheck(object, wanted))
      found.push_back(py::reinterpret_borrow<py::object>(object));
    return 0;
  };
  // A dictionary or a tuple that holds only such objects is not listed either.
  const auto visitDeeper = [](PyObject *object, void *state) {
    if ((PyDict_CheckExact(object) || PyTuple_CheckExact(object)) && !PyObject_GC_IsTracked(object))
      return Py_TYPE(object)->tp_traverse(object, decltype(visit)(), state);
    return decltype(visit)()(object, state);
  };
  {
    const py::object listed = py::module_::import("gc").attr("get_objects")(generation);
    for (PyObject *object : itemsOf(listed.ptr()))
      isTracked ? visit(object, &search)
                : Py_TYPE(object)->tp_traverse(object, visitDeeper, &search);
  }
  return py::cast(search.found);
}

std::atomic<bool> isAutogradInUse = false;

/// Whether any thread may have a graph. Looking for one is slow, so it is done ever more rarely.
bool mayHaveGraphs() {
  static std::atomic<uint64_t> asked = 0;
  return isAutogradInUse || hasAutogradRecorded() ||
         (std::has_single_bit(++asked) && service("has_other_thread_a_graph")().cast<bool>());
}

} // namespace

void noteWrittenArguments(Kernel &kernel, const Launch &launch, const Specializer &arguments) {
  WriteNotices notices;
  for (const unsigned number : kernel.effects.written) {
    const Specializer::Origin &origin = arguments.origins[number];
    if (!origin.tensor)
      continue;
    if (const py::object tensor = notices.add(origin.tensor, origin.fillsStorage)) [[unlikely]] {
      MemoryRange written = launch.storage[number];
      if (!origin.fillsStorage) {
        const py::gil_scoped_release released;
        written = kernel.footprints.of(launch)[number].written;
      }
      service("note_write")(tensor, asPair(written));
    }
  }
}

std::vector<MemoryRange> noteWrittenPointees(Kernel &kernel, const Launch &launch,
                                             const Specializer &arguments) {
  // On a card only autograd has a use for them.
  if (launch.device != hostDevice && !mayHaveGraphs())
    return {};
  const auto [reach, tables] = [&] {
    const py::gil_scoped_release released;
    return std::pair(&kernel.footprints.reach(launch.poll), kernel.footprints.tablesOf(launch));
  }();
  py::list integers, entries;
  for (const unsigned number : reach->addressParameters)
    integers.append(launch.parameters[number]);
  for (const auto &[number, range] : tables)
    entries.append(py::make_tuple(py::handle(arguments.origins[number].tensor),
                                  arguments.origins[number].device, launch.parameters[number],
                                  asPair(launch.storage[number]), asPair(range)));
  if (integers.empty() && entries.empty())
    return {};

  const py::object storages = service("note_pointees")(integers, entries, reach->innerTables);
  std::vector<MemoryRange> pointees;
  if (reach->areAddressesTraced)
    for (const auto &[begin, end] : storages.cast<std::vector<Range>>())
      pointees.push_back({begin, end});
  return pointees;
}

void bindWrites(py::module_ &module) {
  module.def("instances_of", instancesOf);
  module.def("note_autograd_use", [] { isAutogradInUse = true; });
}

} // namespace despina::python
