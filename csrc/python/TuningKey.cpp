#include "python/TuningKey.h"

#include "runtime/Settings.h"

namespace despina::python {

using namespace runtime;

namespace {

/// Calls `visit` with the view of each tensor in `value`. Returns its own, if it is one.
std::optional<TensorView> visitTensors(PyObject *value, auto &visit) {
  std::optional<TensorView> view;
  if (!value || value == Py_None || PyLong_Check(value) || PyFloat_CheckExact(value) ||
      PyUnicode_Check(value))
    return view;
  if (PyTuple_Check(value)) {
    for (PyObject *element : itemsOf(value))
      visitTensors(element, visit);
  } else if (isInstance<"TensorDescriptor">(value)) {
    visitTensors(attribute<"base">(value).ptr(), visit);
  } else {
    view = inspectTensor(value);
  }
  if (view)
    visit(*view);
  return view;
}

/// PyTorch's name for a type, made once.
PyObject *dtypeText(Scalar type) {
  static std::array<PyObject *, scalarTypes.size()> texts{};
  PyObject *&text = texts[size_t(type)];
  if (!text)
    text = py::str("torch." + std::string(factsOf(type).torchName)).release().ptr();
  return text;
}

PyObject *valueOf(PyObject *name, const Call &call) {
  if (!PyUnicode_Check(name))
    return nullptr;
  if (const std::optional<size_t> index = call.signature.find(name))
    return call.values[*index];
  return nullptr;
}

} // namespace

TuningKey tuningKey(py::handle names, Call &call) {
  LaunchList<PyObject *> parts;
  const py::object list = own(PySequence_Fast(names.ptr(), "an autotuner's keys must be a list"));
  for (PyObject *name : itemsOf(list.ptr()))
    if (PyObject *value = valueOf(name, call))
      parts.push_back(value);

  DeviceIndex device = noDevice;
  const auto note = [&](const TensorView &view) {
    device = std::max(device, view.device);
    parts.push_back(dtypeText(view.type));
  };
  call.views.resize(call.values.size());
  for (size_t index = 0; index < call.values.size(); ++index)
    if (!call.signature.parameters[index].isConstexpr)
      call.views[index] = visitTensors(call.values[index], note);
  if (device == noDevice)
    device = service("default_device")().cast<DeviceIndex>();

  py::object backend;
  if (device == hostDevice) {
    backend = py::str(currentSettings()->hostTarget.name());
    parts.push_back(backend.ptr());
  }
  return {tupleOf(parts), device};
}

} // namespace despina::python
