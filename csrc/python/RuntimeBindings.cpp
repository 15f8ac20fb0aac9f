#include "python/RuntimeBindings.h"

#include "python/HostBindings.h"
#include "python/Paths.h"
#include "python/ToolchainBindings.h"
#include "runtime/Errors.h"
#include "runtime/cache/Digest.h"
#include "runtime/cache/DiskCache.h"
#include "runtime/compile/Pipeline.h"
#include "runtime/cuda/Card.h"
#include "sim/Simulator.h"
#include "support/races/Site.h"

#include <pybind11/stl.h>
#include <unistd.h>

using namespace pybind11::literals;

namespace despina::python {

using namespace runtime;

namespace {

/// Raises what `despina._launch.services.<maker>` makes of the arguments.
template <typename... Arguments>
void raiseMade(const char *maker, const Arguments &...arguments) {
  const py::object exception = service(maker)(arguments...);
  PyErr_SetObject(py::type::handle_of(exception).ptr(), exception.ptr());
}

/// Messages quote paths and other programs' output, which need not be UTF-8.
py::object messageOf(const std::exception &error) {
  const std::string_view text = error.what();
  return own(PyUnicode_DecodeUTF8(text.data(), Py_ssize_t(text.size()), "replace"));
}

py::list stackOf(const std::vector<SourcePosition> &positions) {
  py::list stack;
  for (const SourcePosition &position : positions)
    stack.append(py::make_tuple(pathObject(position.file), position.line, position.column));
  return stack;
}

py::list stackOf(const KernelError &error) { return stackOf(error.stack); }

py::list describe(const races::RacesFound &found) {
  py::list described;
  for (const auto &[message, where, otherMessage, otherWhere, help] : found.races)
    described.append(
        py::make_tuple(message, stackOf(where), otherMessage, stackOf(otherWhere), help));
  return described;
}

void translate(std::exception_ptr thrown) {
  try {
    std::rethrow_exception(std::move(thrown));
  } catch (const RejectedKernel &error) {
    raiseMade("compilation_error", messageOf(error), stackOf(error));
  } catch (const races::RacesFound &found) {
    raiseMade("race_error", describe(found));
  } catch (const sim::Fault &fault) {
    raiseMade("execution_error", messageOf(fault), stackOf(fault), sim::nameOf(fault.check));
  } catch (const KernelError &error) {
    raiseMade("execution_error", messageOf(error), stackOf(error), py::none());
  } catch (const OutOfResources &error) {
    raiseMade("OutOfResources", error.required, error.limit, error.resource);
  } catch (const ReportedBug &bug) {
    raiseMade("CompilerBug", messageOf(bug), bug.reproducer);
  } catch (const CompilerBug &bug) {
    raiseMade("CompilerBug", messageOf(bug));
  } catch (const AssemblerError &error) {
    raiseMade("PTXASError", messageOf(error));
  } catch (const DriverError &error) {
    raiseMade("DriverError", messageOf(error));
  } catch (const UsageError &error) {
    PyErr_SetObject(PyExc_ValueError, messageOf(error).ptr());
  }
}

Compilation makeCompilation(std::string name, const Target &target, unsigned warps, unsigned stages,
                            unsigned maxRegisters, bool fuseMultiplyAdd, bool flushDenormals,
                            std::set<std::string, std::less<>> withheld) {
  Toolchain toolchain = target.backend == Backend::Cuda ? currentToolchain() : Toolchain();
  const std::shared_ptr<const Settings> &settings = currentSettings();
  withheld.insert(settings->disabled.begin(), settings->disabled.end());
  return {.name = std::move(name),
          .target = target,
          .options = {.arch = target.arch,
                      .numWarps = warps,
                      .numStages = stages,
                      .maxRegisters = maxRegisters,
                      .fuseMultiplyAdd = fuseMultiplyAdd,
                      .flushDenormals = flushDenormals,
                      .verifyEach = settings->verify,
                      .keepListings = !settings->dumpDirectory.empty(),
                      .disabled = std::move(withheld)},
          .settings = settings,
          .toolchain = std::move(toolchain)};
}

py::dict describeCard(DeviceIndex device) {
  using namespace cuda;
  const Card &card = Card::get(device, *currentSettings());
  return py::dict("max_shared_mem"_a = card.properties().sharedBytes,
                  "max_num_regs"_a = card.attribute(deviceRegisters),
                  "multiprocessor_count"_a = card.attribute(deviceProcessors),
                  "warpSize"_a = card.attribute(deviceWarpSize),
                  "sm_clock_rate"_a = card.attribute(deviceClock),
                  "mem_clock_rate"_a = card.attribute(deviceMemoryClock),
                  "mem_bus_width"_a = card.attribute(deviceBusWidth));
}

void bindSettings(py::module_ &module) {
  py::class_<Settings>(module, "Settings")
      .def_readonly("host_target_is_chosen", &Settings::hostTargetIsChosen)
      .def_readonly("self_test", &Settings::selfTest)
      .def_readonly("debug", &Settings::debug)
      .def_readonly("fuse_multiply_add", &Settings::fuseMultiplyAdd)
      .def_readonly("dot_precision", &Settings::dotPrecision)
      .def_property_readonly("cache_directory",
                             [](const Settings &self) { return pathObject(self.cacheDirectory); })
      .def_readonly("cache_bytes", &Settings::cacheBytes)
      .def_readonly("cache_autotuning", &Settings::cacheAutotuning)
      .def_readonly("print_autotuning", &Settings::printAutotuning);
  module.def("settings", [] { return *currentSettings(); });

  py::class_<Target>(module, "Target")
      .def_property_readonly("name", &Target::name)
      .def_property_readonly("is_card",
                             [](const Target &self) { return self.backend == Backend::Cuda; })
      .def_property_readonly("processor", describeProcessor)
      .def_readonly("arch", &Target::arch)
      .def_readonly("chip", &Target::chip);
  module.def("target_for",
             [](DeviceIndex device) { return targetFor(device, *currentSettings()); });
  module.def("reference_target", [] { return Target(); });
  module.def("card_target", [](unsigned chip) { return cardTarget(chip, *currentSettings()); });
}

void bindCache(py::module_ &module) {
  const auto cache = [] { return DiskCache(*currentSettings()); };
  module.def("digest", [](const std::string &text) { return digest({buildId(), text}); });
  module.def("cache_load",
             [=](const std::string &key) -> std::optional<py::bytes> { return cache().load(key); });
  module.def("cache_store",
             [=](const std::string &key, const std::string &bytes) { cache().store(key, bytes); });
  module.def("cache_usage", [=] {
    const auto [entries, bytes] = cache().usage();
    return std::pair(entries, bytes);
  });
  module.def("cache_clear", [=] { cache().clear(); });
}

/// After Ctrl-C a worker may still be compiling when Python ends. It would crash once LLVM's
/// static objects were destroyed, and waiting for it would ignore the user, so leave at once.
void leaveAbandonedWork() {
  if (workersAreIdle())
    return;
  on_exit(
      [](int status, void *) {
        std::fflush(nullptr);
        _exit(status);
      },
      nullptr);
}

} // namespace

void bindRuntime(py::module_ &module) {
  py::register_local_exception_translator(translate);
  Py_AtExit(leaveAbandonedWork);
  bindSettings(module);
  bindCache(module);
  bindHost(module);
  bindToolchain(module);

  py::class_<Compilation>(module, "Compilation")
      .def(py::init(&makeCompilation), "name"_a, "target"_a, "num_warps"_a, "num_stages"_a,
           "max_registers"_a, "fuse_multiply_add"_a, "flush_denormals"_a, "withheld"_a = py::set());
  module.def("take_warnings", takeWarnings);
  module.def("card_properties", describeCard);
  module.def("card_identity", [](DeviceIndex device) {
    const cuda::Card &card = cuda::Card::get(device, *currentSettings());
    return std::tuple(card.properties().name, card.attribute(cuda::deviceProcessors),
                      card.attribute(cuda::deviceL2Bytes));
  });
  module.def("is_capturing", [](DeviceIndex device, uintptr_t stream) {
    cuda::Card &card = cuda::Card::get(device, *currentSettings());
    const cuda::Card::Scope scope(card);
    return card.isCapturing(std::bit_cast<cuda::Stream>(stream));
  });
}

} // namespace despina::python
