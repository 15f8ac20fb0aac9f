#include "python/Package.h"

namespace despina::python {

py::object service(const char *name) {
  // Importing may release the interpreter lock, which a static's initialiser must not.
  static py::handle services;
  if (!services)
    services = py::module_::import("despina._launch.services").release();
  return services.attr(name);
}

void raiseAtCaller(PyObject *type, const std::string &message) {
  PyErr_SetObject(type, service("at_caller")(message).ptr());
  throw py::error_already_set();
}

std::string quote(py::handle value) { return service("quote")(value).cast<std::string>(); }

void checkSignals() {
  const py::gil_scoped_acquire held;
  check(PyErr_CheckSignals());
}

} // namespace despina::python
