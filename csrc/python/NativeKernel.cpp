#include "python/NativeKernel.h"

#include "frontend/Frontend.h"
#include "python/Borrowing.h"
#include "python/HostBindings.h"
#include "python/Paths.h"
#include "python/Remarks.h"
#include "python/Writes.h"
#include "runtime/Errors.h"
#include "runtime/cuda/Card.h"
#include "tile/analysis/Survey.h"

#include <pybind11/stl.h>

using namespace pybind11::literals;

namespace despina::python {

using namespace runtime;

namespace {

/// A card's limits. They hold on every back end, so that what works on a CPU works there.
constexpr Grid gridLimits{INT32_MAX, UINT16_MAX, UINT16_MAX};

void printThroughPython(std::string_view text) {
  const py::gil_scoped_acquire held;
  service("print_output")(py::bytes(text));
}

bool writesPrivately(const Kernel &kernel, const Specializer &arguments) {
  return !kernel.effects.writesUnknown &&
         std::ranges::all_of(kernel.effects.written, [&](unsigned parameter) {
           const py::handle tensor = arguments.origins[parameter].tensor;
           return tensor && service("is_private")(tensor).cast<bool>();
         });
}

void launchOnHost(Kernel &kernel, Launch launch, const Specializer &arguments) {
  launch.print = printThroughPython;
  if (typeid(kernel) == typeid(HostKernel)) {
    launch.isPrivate =
        static_cast<HostKernel &>(kernel).mayLockPages() && writesPrivately(kernel, arguments);
    launch.threads = launch.programs() > 1 ? hostThreads() : 1;
    const py::gil_scoped_release released;
    return kernel.launch(launch);
  }
  std::vector<std::string> names;
  for (const Specializer::Origin &origin : arguments.origins)
    names.push_back(origin.parameter->name.cast<std::string>());
  launch.names = names;
  const py::gil_scoped_release released;
  kernel.launch(launch);
}

PtxKernel &asPtx(const NativeKernel &self) {
  auto *kernel = dynamic_cast<PtxKernel *>(self.kernel.get());
  if (!kernel)
    throw UsageError("the reference evaluator compiles no binary");
  return *kernel;
}

py::list describe(const LaunchProgram &program) {
  py::list steps;
  for (const auto &[op, bits, lhs, rhs, immediate] : program)
    steps.append(py::make_tuple(unsigned(op), bits, lhs, rhs, immediate));
  return steps;
}

/// The steps, and for each parameter those that bound its reads and its writes.
py::tuple describeReach(const NativeKernel &self) {
  const tile::Reach &reach = [&]() -> const tile::Reach & {
    const py::gil_scoped_release released;
    return self.kernel->footprints.reach(checkSignals);
  }();
  py::list parameters;
  for (const auto &[read, written] : reach.parameters)
    parameters.append(py::make_tuple(read, written));
  return py::make_tuple(describe(reach.program), parameters);
}

/// For each parameter that points into a tensor: its number, the tensor, its storage, and what may
/// be read and written through it, in or out of that storage.
py::list describeFootprints(const NativeKernel &self, const Signature &signature, py::handle grid,
                            const py::tuple &positional) {
  Call call(signature, itemsOf(positional.ptr()));
  call.complete();
  const Specializer arguments(call);
  const Launch launch{readGrid(grid, signature.kernelName), arguments.parameters, arguments.storage,
                      hostDevice, checkSignals};
  const std::vector<Footprint> footprints = [&] {
    const py::gil_scoped_release released;
    return self.kernel->footprints.of(launch);
  }();
  const auto pair = [](MemoryRange range) { return std::pair(range.begin, range.end); };
  py::list described;
  for (size_t index = 0; index < footprints.size(); ++index)
    if (const py::handle tensor = arguments.origins[index].tensor)
      described.append(py::make_tuple(index, tensor, pair(arguments.storage[index]),
                                      pair(footprints[index].read),
                                      pair(footprints[index].written)));
  return described;
}

py::dict describe(const LaunchRecipe &recipe) {
  py::list tensorMaps;
  for (const TensorMapRecipe &map : recipe.tensorMaps)
    tensorMaps.append(py::dict(
        "element_bytes"_a = map.elementBytes, "swizzle_bytes"_a = map.swizzleBytes,
        "box"_a = map.box, "base"_a = map.base, "extents"_a = map.extents,
        "byte_strides"_a = map.byteStrides, "data_type"_a = map.format.dataType(map.elementBytes),
        "promotion"_a = map.format.promotion(), "fill"_a = map.format.fill()));
  return py::dict(
      "entry"_a = recipe.entry, "threads"_a = recipe.threads, "shared_bytes"_a = recipe.sharedBytes,
      "cluster_blocks"_a = recipe.clusterBlocks, "guard_steps"_a = recipe.guards.program.size(),
      "non_negative"_a = recipe.guards.nonNegative, "disjoint"_a = recipe.guards.disjoint,
      "tensor_maps"_a = tensorMaps, "resident_programs"_a = recipe.residentPrograms,
      "early_start"_a = std::array{"never", "on request", "always"}[size_t(recipe.earlyStart)],
      "steps"_a = describe(recipe.guards.program));
}

py::dict describe(const Binary &binary) {
  return py::dict("ptx"_a = binary.kernel.ptx, "target"_a = binary.kernel.target,
                  "recipe"_a = describe(binary.kernel.recipe),
                  "remarks"_a = describeRemarks(binary.kernel.remarks),
                  "listings"_a = binary.kernel.listings,
                  "cubin"_a = py::bytes(binary.assembly.cubin), "log"_a = binary.assembly.log,
                  "assembler"_a = binary.assembly.assembler);
}

py::dict describeBinary(const NativeKernel &self, bool general, bool withListings) {
  if (auto *host = dynamic_cast<HostKernel *>(self.kernel.get()))
    return describeHostBinary(*host, general, withListings);
  PtxKernel &kernel = asPtx(self);
  Compilation listed = kernel.compilation;
  listed.options.general = general;
  listed.options.keepListings = true;
  PendingBinary pending;
  const Binary *binary = nullptr;
  {
    const py::gil_scoped_release released;
    binary = withListings ? &await(pending = startCompiling(listed), checkSignals)
                          : &kernel.binary(general, checkSignals);
  }
  return describe(*binary);
}

// The form in which Python holds ParameterEffects.
using Effects = std::tuple<std::vector<unsigned>, std::vector<unsigned>, bool, bool>;

Effects asTuple(const tile::ParameterEffects &effects) {
  return {effects.read, effects.written, effects.readsUnknown, effects.writesUnknown};
}

py::tuple summarize(const frontend::Lowered &lowered) {
  return py::make_tuple(lowered.module.print(/*withLocations=*/true),
                        asTuple(tile::parameterEffects(lowered.module)),
                        tile::holdsInlinePtx(lowered.module));
}

tile::Module parsed(const NativeKernel &self) {
  tile::Module module;
  module.parse(self.kernel->compilation.tileText);
  return module;
}

/// The tile IR without locations, and the file and line that each of its lines came from.
py::tuple describeLines(const NativeKernel &self) {
  const tile::Module module = parsed(self);
  py::dict places;
  for (const auto &[line, source] : tile::sourcesOfLines(module))
    places[py::int_(line)] = py::make_tuple(pathObject(source.file), source.line);
  return py::make_tuple(module.print(), places);
}

NativeKernel create(Compilation compilation, std::string text, const Effects &effects,
                    const py::object &reads, bool holdsInlinePtx, bool cooperative,
                    bool dependent) {
  NativeKernel self{{}, &reads.cast<const Reads &>(), reads, cooperative, dependent};
  compilation.tileText = std::move(text);
  compilation.holdsInlinePtx = holdsInlinePtx;
  const auto &[read, written, readsUnknown, writesUnknown] = effects;
  {
    const py::gil_scoped_release released;
    self.kernel =
        Kernel::create(std::move(compilation), {read, written, readsUnknown, writesUnknown});
  }
  return self;
}

/// A kernel's globals lead back to its function, so the collector must be able to see them.
void makeCollectable(PyHeapTypeObject *heapType) {
  PyTypeObject &type = heapType->ht_type;
  type.tp_flags |= Py_TPFLAGS_HAVE_GC;
  type.tp_traverse = [](PyObject *self, visitproc visit, void *arg) {
    Py_VISIT(Py_TYPE(self));
    if (!py::detail::is_holder_constructed(self))
      return 0;
    Py_VISIT(py::cast<NativeKernel &>(self).readsOwner.ptr());
    return 0;
  };
}

} // namespace

Grid readGrid(py::handle grid, const std::string &kernelName) {
  // An extent's `__index__` could change a list while it is read.
  if (PyList_Check(grid.ptr())) [[unlikely]]
    return readGrid(own(PyList_AsTuple(grid.ptr())), kernelName);
  const auto reject = [&](PyObject *type, const std::string &rule) {
    raiseAtCaller(type, "the grid of kernel '" + kernelName + "' " + rule + ", got " + quote(grid));
  };
  const size_t rank = PyTuple_Check(grid.ptr()) ? PyTuple_GET_SIZE(grid.ptr()) : 0;
  if (rank == 0 || rank > 3) [[unlikely]]
    reject(PyTuple_Check(grid.ptr()) ? PyExc_ValueError : PyExc_TypeError,
           "must be a tuple of one to three integers");

  Grid result{1, 1, 1};
  for (size_t axis = 0; axis < rank; ++axis) {
    int overflow = 0;
    const int64_t extent =
        PyLong_AsLongLongAndOverflow(PyTuple_GET_ITEM(grid.ptr(), axis), &overflow);
    if (extent == -1 && PyErr_Occurred()) [[unlikely]] {
      PyErr_Clear();
      reject(PyExc_TypeError, "must hold integers");
    }
    if (extent < 0 || extent > gridLimits[axis]) [[unlikely]]
      reject(PyExc_ValueError, "must be from 0 to " + std::to_string(gridLimits[axis]) +
                                   " along axis " + std::to_string(axis));
    result[axis] = extent;
  }
  return result;
}

void NativeKernel::launch(const Specializer &arguments, const Grid &grid, DeviceIndex device,
                          void *stream) const {
  if (grid[0] == 0 || grid[1] == 0 || grid[2] == 0)
    return;
  Launch launch{grid,   arguments.parameters, arguments.storage, device, checkSignals,
                stream, cooperative,          dependent};
  noteWrittenArguments(*kernel, launch, arguments);
  std::vector<MemoryRange> pointees;
  if (kernel->effects.writesUnknown) [[unlikely]]
    launch.pointees = pointees = noteWrittenPointees(*kernel, launch, arguments);
  LaunchList<Lender> lenders;
  const auto borrows = [&](unsigned number) { return isBorrowed(arguments.origins[number]); };
  if (std::ranges::any_of(kernel->effects.written, borrows)) [[unlikely]] {
    findLenders(arguments, kernel->effects.written, lenders);
    launch.lenders = lenders;
  }
  if (device == hostDevice)
    return launchOnHost(*kernel, launch, arguments);
  // The driver blocks when its queue is full.
  const py::gil_scoped_release released;
  kernel->launch(launch);
  // Whoever passes CPU tensors may read them at once. But a kernel that waits may wait for them.
  if (arguments.isInHostMemory() && !kernel->footprints.reach(checkSignals).mayWait) [[unlikely]]
    cuda::Card::get(device, *kernel->compilation.settings)
        .finish(static_cast<cuda::Stream>(stream));
}

void bindNativeKernel(py::module_ &module) {
  using Self = const NativeKernel &;
  const auto withoutLock = py::call_guard<py::gil_scoped_release>();
  module.def("summarize", summarize);
  bindWrites(module);
  py::class_<NativeKernel>(module, "Kernel", py::custom_type_setup(makeCollectable))
      .def(py::init(&create))
      .def_property_readonly("key", [](Self self) { return self.kernel->compilation.key(); })
      .def_property_readonly("tile", [](Self self) { return self.kernel->compilation.tileText; })
      .def_property_readonly("effects", [](Self self) { return asTuple(self.kernel->effects); })
      .def_property_readonly("general_launches",
                             [](Self self) {
                               const auto *host = dynamic_cast<HostKernel *>(self.kernel.get());
                               return host ? host->generalLaunches()
                                           : asPtx(self).generalLaunches();
                             })
      .def_property_readonly(
          "is_host_code",
          [](Self self) { return dynamic_cast<HostKernel *>(self.kernel.get()) != nullptr; })
      .def(
          "wait", [](Self self) { self.kernel->wait(checkSignals); }, withoutLock)
      .def_property_readonly("holds_inline_ptx",
                             [](Self self) { return self.kernel->compilation.holdsInlinePtx; })
      .def("tile_lines", describeLines)
      .def("fewest_fraction_bits", [](Self self) { return tile::fewestFractionBits(parsed(self)); })
      .def("reach", describeReach)
      .def("footprints", describeFootprints)
      .def("binary", describeBinary, "general"_a, "listings"_a)
      .def(
          "load",
          [](Self self, bool general, DeviceIndex device, uintptr_t stream) {
            const auto [module, function, registers, localBytes, maxThreads] =
                asPtx(self)
                    .load(general, device, std::bit_cast<void *>(stream), checkSignals)
                    .attributes;
            return std::tuple(module, function, registers, localBytes, maxThreads);
          },
          withoutLock);
}

} // namespace despina::python
