#include "python/Launcher.h"

#include "python/Launchable.h"
#include "python/Relayed.h"
#include "python/TuningKey.h"

#include <pybind11/stl.h>

using namespace pybind11::literals;

namespace despina::python {

using namespace runtime;

namespace {

enum class Layer : uint8_t { Function, Heuristics, Autotuner, Replaced };

/// Each layer's `run`, as Despina defines it.
std::array<py::handle, 3> stockRun;
/// Whether a launch hook is set.
bool launchesAreObserved = false;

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

/// The stream of the library whose tensors these are.
void *streamFor(const Specializer &arguments, DeviceIndex device) {
  if (!arguments.api) [[unlikely]] {
    py::list tensors;
    for (const Specializer::Origin &origin : arguments.origins)
      if (origin.tensor)
        tensors.append(origin.tensor);
    if (const auto stream = service("cupy_stream")(tensors, device).cast<uintptr_t>())
      return std::bit_cast<void *>(stream);
  }
  return currentStream(arguments.api, device);
}

void start(py::handle compiled, const NativeKernel &kernel, const Call &call,
           const Specializer &arguments, const Grid &grid, DeviceIndex device,
           std::optional<uintptr_t> chosenStream = std::nullopt) {
  if (arguments.hasStandIn) [[unlikely]]
    for (const Specializer::Origin &origin : arguments.origins)
      if (origin.tensor && origin.device == noDevice)
        service("require_memory")(py::handle(origin.tensor), origin.parameter->name,
                                  call.signature.kernelName);
  void *stream = device == hostDevice ? nullptr
                 : chosenStream       ? std::bit_cast<void *>(*chosenStream)
                                      : streamFor(arguments, device);
  if (!launchesAreObserved) [[likely]]
    return kernel.launch(arguments, grid, device, stream);

  const py::object finish = compiled.attr("_announce")(grid, reinterpret_cast<uintptr_t>(stream),
                                                       call.parametersByName());
  kernel.launch(arguments, grid, device, stream);
  finish();
}

py::object launchSelected(const Selection &selection, const Call &call,
                          const Specializer &arguments, py::handle grid) {
  // A grid function may do anything, such as drop the kernel from its cache.
  const auto compiled = py::reinterpret_borrow<py::object>(selection.compiled);
  const NativeKernel &kernel = *selection.kernel;
  const DeviceIndex device = selection.device;
  const py::object extents =
      PyCallable_Check(grid.ptr())
          ? own(PyObject_CallOneArg(grid.ptr(), call.parametersByName().ptr()))
          : py::reinterpret_borrow<py::object>(grid);
  start(compiled, kernel, call, arguments, readGrid(extents, call.signature.kernelName), device);
  return compiled;
}

/// Sums up what compilation depends on, beyond the call.
uint64_t contextFor(DeviceIndex device) {
  return uint64_t{currentSettings()->compilationId} * 2 + (device == hostDevice);
}

/// The CompiledKernel for these arguments, which `selection` then describes. None if a hook
/// declines it.
py::object findOrCompile(Route &route, const Call &call, Specializer &arguments, bool warmup,
                         Selection &selection) {
  const DeviceIndex device = deviceOrDefault(arguments);
  const uint64_t context = contextFor(device);
  const auto choose = [&](py::handle compiled) {
    selection = {context, device, compiled.ptr(),
                 &unwrap<NativeKernel>(attribute<"_native">(compiled))};
    return py::reinterpret_borrow<py::object>(compiled);
  };

  const py::object key = arguments.key(context);
  const py::object byDevice = attribute<"device_caches">(route.function);
  route.passItems(byDevice);
  const py::object caches = byDevice[py::int_(std::max(device, 0))];
  const py::object kernels = own(PySequence_GetItem(caches.ptr(), 0));
  route.isRepeatable &= PyTuple_CheckExact(caches.ptr());
  route.passItems(kernels);
  if (PyObject *found = PyDict_GetItemWithError(kernels.ptr(), key.ptr())) [[likely]] {
    py::object known = choose(found);
    if (selection.kernel->isCurrent()) [[likely]]
      return known;
  } else if (PyErr_Occurred()) {
    throw py::error_already_set();
  }
  route.isRepeatable = false;
  const py::object descriptions = Specializer(call, /*describes=*/true).descriptions;
  const py::object compiled =
      route.function.attr("_compile")(key, call.everythingByName(), descriptions, device, warmup);
  return compiled.is_none() ? compiled : choose(compiled);
}

void callHooksAndComplete(py::handle function, Call &call) {
  const py::object hooks = attribute<"pre_run_hooks">(function);
  if (check(PyObject_IsTrue(hooks.ptr()))) [[unlikely]] {
    call.views.clear();
    for (const py::handle hook : hooks)
      hook(*tupleOf(call.positional), **call.keywordsByName());
  }
  call.complete();
}

py::dict keywordsOf(const Passed &passed, py::dict named = {}) {
  const size_t first = passed.positional().size();
  for (size_t index = 0; index < passed.keywords.size(); ++index)
    check(PyDict_SetItem(named.ptr(), passed.keywords[index], passed.values[first + index]));
  return named;
}

/// What a decorator's rules and hooks are given.
py::dict argumentsByName(py::handle decorator, const Passed &passed) {
  py::dict named;
  if (!passed.positional().empty()) {
    const py::object list =
        own(PySequence_Fast(attribute<"arg_names">(decorator).ptr(), "arg_names must be a list"));
    const std::span<PyObject *const> names = itemsOf(list.ptr());
    for (size_t index = 0; index < std::min(names.size(), passed.positional().size()); ++index)
      check(PyDict_SetItem(named.ptr(), names[index], passed.values[index]));
  }
  return keywordsOf(passed, std::move(named));
}

void addKeywords(const Passed &passed, Call &call) {
  for (size_t index = 0; index < passed.keywords.size(); ++index)
    call.add(passed.keywords[index], passed.values[call.positional.size() + index]);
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

py::object runInPython(py::handle kernel, py::handle grid, const Passed &passed) {
  Relayed relayed(passed);
  if (relayed.assign(interned<"grid">(), grid) || relayed.assign(interned<"warmup">(), Py_False))
    raiseAtCaller(PyExc_TypeError, "a launch cannot take the keywords 'grid' and 'warmup'");
  const auto [values, keywords] = relayed.passed();
  return own(PyObject_Vectorcall(attribute<"run">(kernel).ptr(), values.data(),
                                 passed.positional().size(), tupleOf(keywords).ptr()));
}

/// The end of a general launch, which leaves a shortcut for `kernel` if it can.
py::object launchFunction(py::handle kernel, py::handle grid, const Passed &passed, Route &route,
                          Call &call) {
  callHooksAndComplete(route.function, call);
  Specializer arguments(call);
  Selection selection;
  py::object compiled = findOrCompile(route, call, arguments, /*warmup=*/false, selection);
  if (compiled.is_none())
    return compiled;
  Shortcut::remember(kernel, passed, route, call, arguments, selection);
  return launchSelected(selection, call, arguments, grid);
}

/// A rule may depend on anything, so each runs every time. What lies beneath has its own shortcut.
py::object launchThroughHeuristics(py::handle heuristics, py::handle grid, const Passed &passed) {
  const py::dict named = argumentsByName(heuristics, passed);
  Relayed relayed(passed);
  for (const auto &[borrowedName, borrowedRule] : py::dict(attribute<"values">(heuristics))) {
    const auto name = py::reinterpret_borrow<py::object>(borrowedName);
    const auto rule = py::reinterpret_borrow<py::object>(borrowedRule);
    const py::object value = own(PyObject_CallOneArg(rule.ptr(), named.ptr()));
    relayed.assign(name, value);
    named[name] = value;
  }
  return launch(attribute<"fn">(heuristics), grid, relayed.passed());
}

py::object chosenConfig(py::handle tuner, py::handle grid, Call &call, Route &route) {
  const py::object cache = attribute<"cache">(tuner);
  route.isRepeatable &= PyDict_CheckExact(cache.ptr());
  route.passItems(cache);
  const py::tuple key = tuningKey(attribute<"keys">(tuner), call).key;
  py::object config = own(PyObject_CallMethodOneArg(cache.ptr(), interned<"get">(), key.ptr()));
  if (!config.is_none()) [[likely]]
    return config;
  route.isRepeatable = false;
  call.views.clear();
  return service("choose_config")(tuner, grid, false, tupleOf(call.positional),
                                  call.keywordsByName());
}

/// Does what Config.all_kwargs does, without making a dictionary. `visit` is also told whether the
/// name has come before.
void forEachField(py::handle config, Route &route, auto visit) {
  const bool isStock = Py_TYPE(config.ptr()) == serviceType<"Config">();
  const py::object given = isStock ? attribute<"kwargs">(config) : config.attr("all_kwargs")();
  route.passItems(given);
  const py::dict kwargs = given;
  for (const auto &[name, value] : kwargs)
    visit(name.ptr(), value.ptr(), false);
  if (!isStock)
    return;
  for (PyObject *name : {interned<"num_warps">(), interned<"num_ctas">(), interned<"num_stages">(),
                         interned<"maxnreg">(), interned<"ir_override">()})
    if (const py::object value = own(PyObject_GetAttr(config.ptr(), name)); !value.is_none())
      visit(name, value.ptr(), check(PyDict_Contains(kwargs.ptr(), name)) != 0);
}

/// Hands the call to what lies beneath the autotuner, which has its own shortcut.
py::object relayWithConfig(py::handle tuner, py::handle config, py::handle grid,
                           const Passed &passed) {
  Relayed relayed(passed);
  Route unrecorded{.isRepeatable = false};
  bool conflicts = false;
  forEachField(config, unrecorded, [&](PyObject *name, PyObject *value, bool) {
    conflicts |= relayed.assign(name, value);
  });
  if (conflicts) [[unlikely]]
    tuner.attr("_keywords")(config, keywordsOf(passed)); // which explains
  if (const py::object hook = attribute<"pre_hook">(config); !hook.is_none())
    own(PyObject_CallOneArg(hook.ptr(), argumentsByName(tuner, relayed.passed()).ptr()));
  return launch(attribute<"fn">(tuner), grid, relayed.passed());
}

/// `route` has passed the autotuner. One shortcut serves it and its function, unless the user's
/// code comes between them.
py::object launchThroughTuner(py::handle tuner, py::handle grid, const Passed &passed, Route &route,
                              bool isOverridden) {
  py::object &function = route.function = attribute<"fn">(tuner);
  route.pass(function, serviceType<"JITFunction">());
  const bool isAdjacent = !isOverridden && layerOf(function) == Layer::Function;
  const auto choose = [&](py::object config) {
    route.config = std::move(config);
    check(PyObject_SetAttr(tuner.ptr(), interned<"best_config">(), route.config.ptr()));
  };
  const py::object configs = attribute<"configs">(tuner);
  if (py::len(configs) <= 1) {
    choose(configs[py::int_(0)]);
    if (!isAdjacent)
      return relayWithConfig(tuner, route.config, grid, passed);
  }

  while (!isInstance<"JITFunction">(function.ptr()))
    function = attribute<"fn">(function);
  const py::object signature = attribute<"_binder">(function);
  Call call(unwrap<Signature>(signature), passed.positional());
  addKeywords(passed, call);
  if (!route.config)
    choose(chosenConfig(tuner, grid, call, route));
  route.pass(route.config, serviceType<"Config">());
  if (!isAdjacent || !attribute<"pre_hook">(route.config).is_none())
    return relayWithConfig(tuner, route.config, grid, passed);

  route.tuner = py::reinterpret_borrow<py::object>(tuner);
  forEachField(route.config, route, [&](PyObject *name, PyObject *value, bool isRepeated) {
    isRepeated ? call.assign(name, value) : call.add(name, value);
  });
  return launchFunction(tuner, grid, passed, route, call);
}

/// Goes through the kernel's outermost layer, reading all of it afresh.
[[gnu::noinline]] py::object launchInGeneral(py::handle kernel, py::handle grid,
                                             const Passed &passed) {
  Route route;
  const bool isFunction = isInstance<"JITFunction">(kernel.ptr());
  route.pass(kernel, isFunction ? serviceType<"JITFunction">() : serviceType<"Autotuner">());
  switch (layerOf(kernel)) {
  case Layer::Replaced:
    return runInPython(kernel, grid, passed);
  case Layer::Heuristics:
    return launchThroughHeuristics(kernel, grid, passed);
  case Layer::Autotuner:
    return launchThroughTuner(kernel, grid, passed, route, /*isOverridden=*/false);
  case Layer::Function:
    break;
  }
  route.function = py::reinterpret_borrow<py::object>(kernel);
  const py::object signature = attribute<"_binder">(kernel);
  Call call(unwrap<Signature>(signature), passed.positional());
  addKeywords(passed, call);
  return launchFunction(kernel, grid, passed, route, call);
}

/// `Autotuner.run`, as a subclass calls it from its own.
py::object runTuned(py::handle tuner, py::handle grid, const py::tuple &positional,
                    const py::dict &keywords) {
  LaunchList<PyObject *> values, names;
  values.append(itemsOf(positional.ptr()));
  for (const auto &[name, value] : keywords) {
    names.push_back(name.ptr());
    values.push_back(value.ptr());
  }
  Route route{.isRepeatable = false};
  return launchThroughTuner(tuner, grid, {values, names}, route, /*isOverridden=*/true);
}

py::object run(const py::object &function, py::handle grid, bool warmup,
               const py::tuple &positional, const py::dict &keywords) {
  const py::object signature = attribute<"_binder">(function);
  Call call(unwrap<Signature>(signature), itemsOf(positional.ptr()));
  call.addAll(keywords);
  callHooksAndComplete(function, call);
  Specializer arguments(call);
  Route route{.isRepeatable = false, .function = function};
  Selection selection;
  py::object compiled = findOrCompile(route, call, arguments, warmup, selection);
  if (compiled.is_none())
    return compiled;
  if (!warmup)
    return launchSelected(selection, call, arguments, grid);
  compiled.attr("_finish")();
  return compiled;
}

/// Launches a CompiledKernel on arguments that did not select it, and so must be checked against
/// what it assumes: a divisor for each kernel parameter.
void runCompiled(py::handle given, const Signature &signature,
                 const std::vector<unsigned> &divisors, py::handle grid,
                 std::optional<uintptr_t> stream, const py::tuple &positional) {
  Call call(signature, itemsOf(positional.ptr()));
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

  py::object compiled = py::reinterpret_borrow<py::object>(given);
  if (!arguments.largeParameters.empty()) [[unlikely]] {
    py::list large;
    for (const unsigned number : arguments.largeParameters)
      large.append(number);
    compiled = attribute<"_widened">(given)(py::tuple(large));
  }
  const py::object native = attribute<"_native">(compiled);
  const auto &kernel = native.cast<const NativeKernel &>();
  const Target &target = kernel.kernel->compilation.target;
  const bool runsOnHost = target.backend != Backend::Cuda;
  const bool suitsHost = arguments.isInHostMemory() || arguments.device() == noDevice;
  const DeviceIndex device = runsOnHost && suitsHost ? hostDevice : deviceOrDefault(arguments);
  if (runsOnHost != (device == hostDevice))
    raiseAtCaller(PyExc_ValueError, "kernel '" + signature.kernelName + "' was compiled for " +
                                        target.name() + ", but its tensors are on " +
                                        (runsOnHost ? "a GPU" : "the CPU"));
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
  parameter.type = parseScalar(annotation.substr(hasStar + parameter.isConst));
  parameter.isPointer = hasStar && parameter.type;
  return parameter;
}

} // namespace

py::object launch(py::handle kernel, py::handle grid, const Passed &passed) {
  if (const std::shared_ptr<const Shortcut> shortcut = Shortcut::find(kernel, passed)) [[likely]] {
    Call call(shortcut->signature(), passed.positional());
    shortcut->complete(call, passed);
    const Specializer arguments(call);
    const DeviceIndex device = deviceOrDefault(arguments);
    if (const Selection *selection = shortcut->select(arguments, contextFor(device), device))
      return launchSelected(*selection, call, arguments, grid);
  }
  return launchInGeneral(kernel, grid, passed);
}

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
             Call call(signature, itemsOf(positional.ptr()));
             call.complete();
             return Specializer(call, /*describes=*/true).descriptions;
           })
      .def("key",
           [](const Signature &signature, const py::tuple &positional) {
             Call call(signature, itemsOf(positional.ptr()));
             call.complete();
             return Specializer(call, /*describes=*/false).key(0);
           })
      .def("tuning_key", [](const Signature &signature, py::handle keys,
                            const py::tuple &positional, const py::dict &keywords) {
        Call call(signature, itemsOf(positional.ptr()));
        call.addAll(keywords);
        const auto [key, device] = tuningKey(keys, call);
        return py::make_tuple(key, device);
      });

  module.attr("Launchable") = makeLaunchable();
  module.def("run", run);
  module.def("run_tuned", runTuned);
  module.def("run_compiled", runCompiled);
  module.def("set_stock_runs", [](py::handle function, py::handle heuristics, py::handle tuner) {
    stockRun = {function.inc_ref(), heuristics.inc_ref(), tuner.inc_ref()};
  });
  module.def("observe_launches", [](bool observed) { launchesAreObserved = observed; });
}

} // namespace despina::python
