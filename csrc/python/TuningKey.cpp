#include "python/TuningKey.h"

#include "python/Specializer.h"
#include "runtime/Settings.h"

namespace despina::python {

using namespace runtime;

namespace {

/// Calls `visit` with the view of each tensor in `value`.
void visitTensors(PyObject *value, auto &visit) {
  if (!value || value == Py_None || PyLong_Check(value) || PyFloat_CheckExact(value) ||
      PyUnicode_Check(value))
    return;
  if (PyTuple_Check(value)) {
    for (PyObject *element : itemsOf(value))
      visitTensors(element, visit);
  } else if (isDescriptor(value)) {
    visitTensors(attribute<"base">(value).ptr(), visit);
  } else if (const std::optional<TensorView> view = inspectTensor(value)) {
    visit(*view);
  }
}

/// Visits the call's tensors, and returns where it will run.
DeviceIndex surveyTensors(const Call &call, auto visit) {
  DeviceIndex device = noDevice;
  auto note = [&](const TensorView &view) {
    device = std::max(device, view.device);
    visit(view);
  };
  for (size_t index = 0; index < call.values.size(); ++index)
    if (!call.signature.parameters[index].isConstexpr)
      visitTensors(call.values[index], note);
  return device == noDevice ? service("default_device")().cast<DeviceIndex>() : device;
}

/// PyTorch's name for a type, made once.
PyObject *dtypeText(ScalarType type) {
  static std::array<PyObject *, scalarTypes.size()> texts{};
  PyObject *&text = texts[size_t(type)];
  if (!text)
    text = service("dtype_text")(nameOf(type)).release().ptr();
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

py::object tuningKey(py::handle keys, const Call &call) {
  std::pmr::vector<PyObject *> parts(&call.arena);
  parts.reserve(call.values.size() + 1);
  for (const py::handle name : keys)
    if (PyObject *value = valueOf(name.ptr(), call))
      parts.push_back(value);
  const DeviceIndex device =
      surveyTensors(call, [&](const TensorView &view) { parts.push_back(dtypeText(view.type)); });
  py::object backend;
  if (device == hostDevice) {
    backend = py::str(currentSettings()->hostTarget.name());
    parts.push_back(backend.ptr());
  }
  return tupleOf(parts);
}

DeviceIndex deviceOf(const Call &call) {
  return surveyTensors(call, [](const TensorView &) {});
}

} // namespace despina::python
