#include "python/Devices.h"

#include "runtime/Errors.h"
#include "runtime/Settings.h"
#include "runtime/cuda/Card.h"

namespace despina::python {

using namespace runtime;

namespace {

/// `torch.cuda.is_initialized()`, but for forked children, and without the call.
bool torchUsesCuda() {
  static PyObject *variables = nullptr;
  if (!variables) [[unlikely]] {
    PyObject *module = PyDict_GetItem(PyImport_GetModuleDict(), interned<"torch.cuda">());
    if (!module || !PyModule_Check(module))
      return false;
    variables = Py_NewRef(PyModule_GetDict(module));
  }
  return PyDict_GetItem(variables, interned<"_initialized">()) == Py_True;
}

/// Null if it cannot be started, as in a forked child.
const cuda::Driver *driverFor(const Settings &settings) {
  static std::string library;
  static const cuda::Driver *driver = nullptr;
  if (library != settings.driverLibrary) [[unlikely]] {
    library = settings.driverLibrary;
    try {
      driver = &cuda::Card::get(0, settings).driver();
    } catch (const DriverError &) {
      driver = nullptr;
    }
  }
  return driver;
}

DeviceIndex currentDevice() { return service("default_device")().cast<DeviceIndex>(); }

std::string nameOf(DeviceIndex device) {
  return device == hostDevice ? "cpu" : "cuda:" + std::to_string(device);
}

} // namespace

DeviceIndex deviceForHostTensors(const Specializer &arguments) {
  if (!torchUsesCuda()) [[likely]]
    return hostDevice;
  const cuda::Driver *driver = driverFor(*currentSettings());
  bool isAnyPinned = false;
  for (size_t index = 0; driver && index < arguments.origins.size(); ++index) {
    if (arguments.origins[index].device != hostDevice || arguments.parameters[index] == 0)
      continue;
    if (!driver->isPinned(arguments.parameters[index]))
      return hostDevice;
    isAnyPinned = true;
  }
  return isAnyPinned ? currentDevice() : hostDevice;
}

DeviceIndex deviceForMixedTensors(const Specializer &arguments, const Signature &signature) {
  using Origin = Specializer::Origin;
  const Origin &highest = *std::ranges::max_element(arguments.origins, {}, &Origin::device);
  const auto isPeer = [&](const Origin &origin) {
    return origin.device > hostDevice && origin.device != highest.device &&
           !service("is_reachable_anywhere")(py::handle(origin.tensor)).cast<bool>();
  };
  DeviceIndex device = highest.device;
  if (std::ranges::any_of(arguments.origins, isPeer))
    if (const DeviceIndex current = currentDevice(); current != hostDevice)
      device = current;

  for (size_t index = 0; index < arguments.origins.size(); ++index) {
    const Origin &origin = arguments.origins[index];
    if (origin.device == noDevice || origin.device == device ||
        service("is_reachable_anywhere")(py::handle(origin.tensor)).cast<bool>() ||
        cuda::Card::get(device, *currentSettings()).canReach(arguments.parameters[index]))
      continue;
    const std::string conflict =
        origin.device == hostDevice
            ? "but '" + highest.parameter->name.cast<std::string>() + "' is on " +
                  nameOf(highest.device)
            : "which " + nameOf(device) +
                  " cannot reach. Tensors on several GPUs run on the current one, which needs "
                  "peer access to the others";
    signature.reject(PyExc_ValueError, *origin.parameter,
                     "is on " + nameOf(origin.device) + ", " + conflict);
  }
  return device;
}

} // namespace despina::python
