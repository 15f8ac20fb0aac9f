#include "python/Call.h"

namespace despina::python {

std::optional<size_t> Signature::find(PyObject *name) const {
  // Keywords mostly name the last parameters.
  for (size_t index = parameters.size(); index-- > 0;)
    if (sameName(parameters[index].name.ptr(), name))
      return index;
  return std::nullopt;
}

void Signature::reject(PyObject *type, const Parameter &parameter,
                       const std::string &problem) const {
  raiseAtCaller(type, "argument '" + parameter.name.cast<std::string>() + "' of kernel '" +
                          kernelName + "' " + problem);
}

Call::Call(const Signature &signature, std::span<PyObject *const> positional)
    : signature(signature), positional(positional) {
  const size_t expected = signature.parameters.size();
  if (positional.size() > expected)
    raiseAtCaller(PyExc_TypeError, "kernel '" + signature.kernelName + "' takes " +
                                       std::to_string(expected) + " arguments, got " +
                                       std::to_string(positional.size()));
  values.append(positional);
  values.resize(expected);
}

void Call::add(PyObject *name, PyObject *value) {
  requireString(name);
  const std::optional<size_t> index = signature.find(name);
  PyObject *earlier = index ? std::exchange(values[*index], value) : nullptr;
  for (const Keyword &keyword : keywords)
    if (!index && sameName(keyword.name.ptr(), name))
      earlier = keyword.value.ptr();
  if (earlier) [[unlikely]]
    raiseAtCaller(PyExc_TypeError, "kernel '" + signature.kernelName + "' got two values for '" +
                                       py::cast<std::string>(name) + "': " + quote(earlier) +
                                       " and " + quote(value));
  keywords.push_back({py::reinterpret_borrow<py::object>(name),
                      py::reinterpret_borrow<py::object>(value), index.has_value()});
}

void Call::addAll(py::handle dictionary) {
  for (const auto &[name, value] : py::dict(py::reinterpret_borrow<py::object>(dictionary)))
    add(name.ptr(), value.ptr());
}

void Call::assign(PyObject *name, PyObject *value) {
  requireString(name);
  const auto replaced = std::ranges::remove_if(
      keywords, [&](const Keyword &old) { return sameName(old.name.ptr(), name); });
  keywords.resize(keywords.size() - replaced.size());
  if (const std::optional<size_t> index = signature.find(name); index && !replaced.empty())
    values[*index] = nullptr;
  add(name, value);
}

void Call::complete() {
  for (size_t index = positional.size(); index < values.size(); ++index) {
    const Parameter &parameter = signature.parameters[index];
    if (!values[index] && !(values[index] = parameter.defaultValue.ptr()))
      signature.reject(PyExc_TypeError, parameter, "is missing");
  }
}

py::dict Call::parametersByName() const {
  const bool isComplete = std::ranges::count(values, nullptr) == 0;
  if (isComplete && !signature.blankNames) [[unlikely]] {
    py::dict blank;
    for (const Parameter &parameter : signature.parameters)
      blank[parameter.name] = py::none();
    signature.blankNames = std::move(blank);
  }
  auto named = py::reinterpret_steal<py::dict>(
      own(isComplete ? PyDict_Copy(signature.blankNames.ptr()) : PyDict_New()).release());
  for (size_t index = 0; index < values.size(); ++index)
    if (values[index])
      check(PyDict_SetItem(named.ptr(), signature.parameters[index].name.ptr(), values[index]));
  return named;
}

py::dict Call::keywordsByName() const {
  py::dict named;
  for (const Keyword &keyword : keywords)
    named[keyword.name] = keyword.value;
  return named;
}

py::dict Call::everythingByName() const {
  py::dict named = parametersByName();
  for (const Keyword &keyword : keywords)
    if (!keyword.isParameter)
      named[keyword.name] = keyword.value;
  return named;
}

} // namespace despina::python
