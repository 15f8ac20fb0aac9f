#include "python/Launcher.h"

#include "python/NativeKernel.h"
#include "python/TuningKey.h"

#include <pybind11/stl.h>
#include <structmember.h>

using namespace pybind11::literals;

namespace despina::python {

using namespace runtime;

namespace {

enum class Layer : uint8_t { Function, Heuristics, Autotuner, Replaced };

/// Each layer's `run`, as Despina defines it.
std::array<py::handle, 3> stockRun;
/// Whether a launch hook is set.
bool launchesAreObserved = false;
/// Rises when a function's source is edited, which any kernel may have inlined.
uint32_t sourceEdition = 0;

/// `object.cast<T &>()`, without pybind11's search for T's class.
template <typename T>
const T &unwrap(py::handle object) {
  static const py::handle type = py::type::handle_of<T>();
  auto *instance = reinterpret_cast<py::detail::instance *>(object.ptr());
  if (py::type::handle_of(object).is(type) && instance->simple_layout &&
      instance->simple_holder_constructed) [[likely]]
    return *static_cast<const T *>(instance->simple_value_holder[0]);
  return object.cast<const T &>();
}

DeviceIndex deviceOrDefault(const Specializer &arguments) {
  const DeviceIndex device = arguments.device();
  return device == noDevice ? service("default_device")().cast<DeviceIndex>() : device;
}

void start(py::handle compiled, const NativeKernel &kernel, const Call &call,
           const Specializer &arguments, const Grid &grid, DeviceIndex device,
           std::optional<uintptr_t> chosenStream = std::nullopt) {
  for (const Specializer::Origin &origin : arguments.origins)
    if (origin.tensor && origin.device == noDevice) [[unlikely]]
      service("require_memory")(py::handle(origin.tensor), origin.parameter->name,
                                call.signature.kernelName);
  void *stream = device == hostDevice ? nullptr
                 : chosenStream       ? std::bit_cast<void *>(*chosenStream)
                                      : currentStream(arguments.api, device);
  if (!launchesAreObserved) [[likely]]
    return kernel.launch(arguments, grid, device, stream);

  const py::object finish = compiled.attr("_announce")(grid, reinterpret_cast<uintptr_t>(stream),
                                                       call.parametersByName());
  kernel.launch(arguments, grid, device, stream);
  finish();
}

/// The CompiledKernel for these arguments, and its native half. None if a hook declines it.
std::pair<py::object, const NativeKernel *> findOrCompile(py::handle function, const Call &call,
                                                          Specializer &arguments,
                                                          DeviceIndex device, bool warmup) {
  const uint64_t settings = currentSettings()->compilationId * 2 + (device == hostDevice);
  const py::object key = arguments.key(uint64_t{sourceEdition} << 32 | settings);
  const py::object caches = attribute<"device_caches">(function)[py::int_(std::max(device, 0))];
  const py::object kernels = own(PySequence_GetItem(caches.ptr(), 0));
  const auto withNative = [](const py::object &compiled) {
    return std::pair(compiled, &unwrap<NativeKernel>(attribute<"_native">(compiled)));
  };

  if (PyObject *found = PyDict_GetItemWithError(kernels.ptr(), key.ptr())) [[likely]] {
    auto known = withNative(py::reinterpret_borrow<py::object>(found));
    if (known.second->isCurrent()) [[likely]]
      return known;
  } else if (PyErr_Occurred()) {
    throw py::error_already_set();
  }
  const py::object descriptions = Specializer(call, /*describes=*/true).descriptions;
  const py::object compiled =
      function.attr("_compile")(key, call.everythingByName(), descriptions, device, warmup);
  return compiled.is_none() ? std::pair(compiled, nullptr) : withNative(compiled);
}

py::object runFunction(py::handle function, Call &call, py::handle grid, bool warmup) {
  const py::object hooks = attribute<"pre_run_hooks">(function);
  if (check(PyObject_IsTrue(hooks.ptr()))) [[unlikely]] {
    call.views.clear();
    for (const py::handle hook : hooks)
      hook(*tupleOf(call.positional), **call.keywordsByName());
  }
  call.complete();
  Specializer arguments(call);
  const DeviceIndex device = deviceOrDefault(arguments);
  auto [compiled, kernel] = findOrCompile(function, call, arguments, device, warmup);
  if (!kernel)
    return compiled;
  if (warmup) {
    compiled.attr("_finish")();
    return compiled;
  }
  const py::object extents =
      PyCallable_Check(grid.ptr())
          ? own(PyObject_CallOneArg(grid.ptr(), call.parametersByName().ptr()))
          : py::reinterpret_borrow<py::object>(grid);
  start(compiled, *kernel, call, arguments, readGrid(extents, call.signature.kernelName), device);
  return compiled;
}

void applyHeuristics(py::handle heuristics, Call &call) {
  const py::dict named = call.everythingByName();
  call.views.clear();
  for (const auto &[name, rule] : py::dict(attribute<"values">(heuristics))) {
    const py::object value = own(PyObject_CallOneArg(rule.ptr(), named.ptr()));
    call.assign(name.ptr(), value.ptr());
    named[name] = value;
  }
}

/// None if the autotuner has yet to choose for these arguments.
py::object chosenConfig(py::handle autotuner, Call &call) {
  const py::object configs = attribute<"configs">(autotuner);
  if (py::len(configs) == 1)
    return configs[py::int_(0)];
  const py::object cache = attribute<"cache">(autotuner);
  const py::tuple key = tuningKey(attribute<"keys">(autotuner), call).key;
  return own(PyObject_CallMethodOneArg(cache.ptr(), interned<"get">(), key.ptr()));
}

/// Does what Config.all_kwargs does, without making a dictionary.
template <Literal... names>
void addFields(py::handle config, Call &call) {
  const py::dict kwargs = attribute<"kwargs">(config);
  call.addAll(kwargs);
  const auto isShadowed = [&](PyObject *name) {
    return check(PyDict_Contains(kwargs.ptr(), name));
  };
  for (PyObject *name : {interned<names>()...})
    if (const py::object value = own(PyObject_GetAttr(config.ptr(), name)); !value.is_none())
      isShadowed(name) ? call.assign(name, value.ptr()) : call.add(name, value.ptr());
}

void applyConfig(py::handle config, Call &call) {
  if (Py_TYPE(config.ptr()) == serviceType<"Config">()) [[likely]] {
    addFields<"num_warps", "num_ctas", "num_stages", "maxnreg", "ir_override">(config, call);
  } else {
    call.addAll(config.attr("all_kwargs")());
  }
  if (const py::object hook = attribute<"pre_hook">(config); !hook.is_none()) {
    call.views.clear();
    hook(call.everythingByName());
  }
}

Layer layerOf(py::handle kernel) {
  const py::object run = attribute<"run">(kernel);
  if (!PyMethod_Check(run.ptr()) || PyMethod_GET_SELF(run.ptr()) != kernel.ptr())
    return Layer::Replaced;
  const auto isIt = [&](py::handle stock) {
    return stock.ptr() == PyMethod_GET_FUNCTION(run.ptr());
  };
  return Layer(std::ranges::find_if(stockRun, isIt) - stockRun.begin());
}

py::object runInPython(py::handle kernel, py::handle grid, const py::tuple &positional,
                       const py::dict &keywords) {
  return attribute<"run">(kernel)(*positional, "grid"_a = grid, "warmup"_a = false, **keywords);
}

py::object launch(py::handle kernel, py::handle grid, std::span<PyObject *const> positional,
                  PyObject *keywordNames) {
  const auto forEachKeyword = [&](auto visit) {
    for (Py_ssize_t index = 0; keywordNames && index < PyTuple_GET_SIZE(keywordNames); ++index)
      visit(PyTuple_GET_ITEM(keywordNames, index), positional.data()[positional.size() + index]);
  };
  Arena arena;
  std::pmr::vector<std::pair<py::object, Layer>> wrappers(&arena);
  auto function = py::reinterpret_borrow<py::object>(kernel);
  for (Layer layer; (layer = layerOf(function)) != Layer::Function;) {
    if (layer == Layer::Replaced) {
      py::dict keywords;
      forEachKeyword([&](py::handle name, py::handle value) { keywords[name] = value; });
      return runInPython(kernel, grid, tupleOf(positional), keywords);
    }
    wrappers.emplace_back(function, layer);
    function = attribute<"fn">(function);
  }

  const py::object signature = attribute<"_binder">(function);
  Call call(unwrap<Signature>(signature), positional, arena);
  forEachKeyword([&](PyObject *name, PyObject *value) { call.add(name, value); });
  for (const auto &[wrapper, layer] : wrappers) {
    if (layer == Layer::Heuristics) {
      applyHeuristics(wrapper, call);
      continue;
    }
    const py::object config = chosenConfig(wrapper, call);
    if (config.is_none())
      return runInPython(wrapper, grid, tupleOf(positional), call.keywordsByName());
    check(PyObject_SetAttr(wrapper.ptr(), interned<"best_config">(), config.ptr()));
    applyConfig(config, call);
  }
  return runFunction(function, call, grid, /*warmup=*/false);
}

/// The value of `kernel[grid]`. It is written against the C API, because pybind11's dispatch would
/// cost more than the rest of a launch.
struct GridCall {
  PyObject header;
  vectorcallfunc entry;
  PyObject *kernel;
  PyObject *grid;

  static inline PyTypeObject *type = nullptr;

  static GridCall &from(PyObject *self) { return *reinterpret_cast<GridCall *>(self); }

  static PyObject *call(PyObject *self, PyObject *const *arguments, size_t count, PyObject *names) {
    try {
      return launch(from(self).kernel, from(self).grid,
                    {arguments, size_t(PyVectorcall_NARGS(count))}, names)
          .release()
          .ptr();
    } catch (const abi::__forced_unwind &) {
      throw; // Python is ending a daemon thread.
    } catch (...) {
      py::detail::try_translate_exceptions();
      return nullptr;
    }
  }

  static PyObject *create(PyObject *kernel, PyObject *grid) {
    PyObject *self = type->tp_alloc(type, 0);
    if (self)
      from(self) = {*self, call, Py_NewRef(kernel), Py_NewRef(grid)};
    return self;
  }

  static int traverse(PyObject *self, visitproc visit, void *arg) {
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(from(self).kernel);
    Py_VISIT(from(self).grid);
    return 0;
  }

  static void destroy(PyObject *self) {
    PyObject_GC_UnTrack(self);
    Py_DECREF(from(self).kernel);
    Py_DECREF(from(self).grid);
    type->tp_free(self);
    Py_DECREF(type);
  }

  static py::object makeType() {
    static std::array<PyMemberDef, 2> members{
        {{"__vectorcalloffset__", T_PYSSIZET, offsetof(GridCall, entry), READONLY}}};
    std::array<PyType_Slot, 5> slots{{{Py_tp_call, reinterpret_cast<void *>(PyVectorcall_Call)},
                                      {Py_tp_traverse, reinterpret_cast<void *>(traverse)},
                                      {Py_tp_dealloc, reinterpret_cast<void *>(destroy)},
                                      {Py_tp_members, members.data()}}};
    PyType_Spec spec{"despina._C.GridCall", sizeof(GridCall), 0,
                     Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL |
                         Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION,
                     slots.data()};
    return own(PyType_FromSpec(&spec));
  }
};

/// The base class that gives a kernel its `[grid]`.
py::object makeLaunchable() {
  GridCall::type = reinterpret_cast<PyTypeObject *>(GridCall::makeType().release().ptr());
  std::array<PyType_Slot, 2> slots{{{Py_mp_subscript, reinterpret_cast<void *>(GridCall::create)}}};
  PyType_Spec spec{"despina._C.Launchable", sizeof(PyObject), 0,
                   Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots.data()};
  return own(PyType_FromSpec(&spec));
}

py::object run(py::handle function, py::handle grid, bool warmup, const py::tuple &positional,
               const py::dict &keywords) {
  Arena arena;
  const py::object signature = attribute<"_binder">(function);
  Call call(unwrap<Signature>(signature), itemsOf(positional.ptr()), arena);
  call.addAll(keywords);
  return runFunction(function, call, grid, warmup);
}

/// Launches a CompiledKernel on arguments that did not select it, and so must be checked against
/// what it assumes: a divisor for each kernel parameter.
void runCompiled(py::handle compiled, const Signature &signature,
                 const std::vector<unsigned> &divisors, py::handle grid,
                 std::optional<uintptr_t> stream, const py::tuple &positional) {
  Arena arena;
  Call call(signature, itemsOf(positional.ptr()), arena);
  call.complete();
  const Specializer arguments(call);
  if (arguments.parameters.size() != divisors.size())
    raiseAtCaller(PyExc_TypeError, "kernel '" + signature.kernelName +
                                       "' was compiled for other kinds of argument than " +
                                       quote(positional));
  for (size_t index = 0; index < divisors.size(); ++index)
    if (arguments.parameters[index] % divisors[index] != 0)
      signature.reject(PyExc_ValueError, *arguments.origins[index].parameter,
                       "was compiled as a multiple of " + std::to_string(divisors[index]) +
                           ", got " + std::to_string(int64_t(arguments.parameters[index])));

  const py::object native = attribute<"_native">(compiled);
  const auto &kernel = native.cast<const NativeKernel &>();
  const Target &target = kernel.kernel->compilation.target;
  const bool runsOnHost = target.backend != Backend::Cuda;
  const DeviceIndex device =
      runsOnHost && arguments.device() == noDevice ? hostDevice : deviceOrDefault(arguments);
  if (runsOnHost != (device == hostDevice))
    raiseAtCaller(PyExc_ValueError, "kernel '" + signature.kernelName + "' was compiled for " +
                                        target.name() + ", but its tensors are on " +
                                        (runsOnHost ? "a card" : "the CPU"));
  start(compiled, kernel, call, arguments, readGrid(grid, signature.kernelName), device, stream);
}

Parameter makeParameter(const std::string &name, const py::tuple &defaults,
                        std::string_view annotation, bool specializesOne,
                        bool specializesAlignment) {
  Parameter parameter{own(PyUnicode_InternFromString(name.c_str())),
                      defaults.empty() ? py::object() : defaults[0],
                      annotation == "constexpr",
                      annotation.starts_with("*k"),
                      specializesOne,
                      specializesAlignment};
  const bool hasStar = annotation.starts_with('*');
  parameter.type = parseScalarType(annotation.substr(hasStar + parameter.isConst));
  parameter.isPointer = hasStar && parameter.type;
  return parameter;
}

} // namespace

void bindLauncher(py::module_ &module) {
  py::class_<Parameter>(module, "Parameter")
      .def(py::init(&makeParameter), "name"_a, "default"_a, "annotation"_a, "specializes_one"_a,
           "specializes_alignment"_a);
  py::class_<Signature>(module, "Signature")
      .def(py::init([](std::string name, std::vector<Parameter> parameters) {
        return Signature{std::move(name), std::move(parameters)};
      }))
      .def("describe",
           [](const Signature &signature, const py::tuple &positional) {
             Arena arena;
             Call call(signature, itemsOf(positional.ptr()), arena);
             call.complete();
             return Specializer(call, /*describes=*/true).descriptions;
           })
      .def("tuning_key", [](const Signature &signature, py::handle keys,
                            const py::tuple &positional, const py::dict &keywords) {
        Arena arena;
        Call call(signature, itemsOf(positional.ptr()), arena);
        call.addAll(keywords);
        const auto [key, device] = tuningKey(keys, call);
        return py::make_tuple(key, device);
      });

  module.attr("Launchable") = makeLaunchable();
  module.def("run", run);
  module.def("run_compiled", runCompiled);
  module.def("set_stock_runs", [](py::handle function, py::handle heuristics, py::handle tuner) {
    stockRun = {function.inc_ref(), heuristics.inc_ref(), tuner.inc_ref()};
  });
  module.def("observe_launches", [](bool observed) { launchesAreObserved = observed; });
  module.def("note_source_edit", [] { ++sourceEdition; });
}

} // namespace despina::python
