// Relayed: the arguments that one of a kernel's decorators hands to the next, with its own added.
#pragma once

#include "python/Shortcuts.h"

namespace despina::python {

class Relayed {
public:
  /// `given` must outlive it.
  explicit Relayed(const Passed &given) : givenKeywords(given.keywords.size()) {
    values.append(given.values);
    keywords.append(given.keywords);
  }

  /// Gives the keyword `name` that value. Returns whether it replaced one that was given.
  bool assign(py::handle name, py::handle value) {
    requireString(name.ptr());
    kept.push_back(py::reinterpret_borrow<py::object>(value));
    const auto isIt = [&](PyObject *keyword) { return sameName(keyword, name.ptr()); };
    if (const auto *found = std::ranges::find_if(keywords, isIt); found != keywords.end()) {
      values[values.size() - size_t(keywords.end() - found)] = value.ptr();
      return size_t(found - keywords.begin()) < givenKeywords;
    }
    keywords.push_back(kept.push_back(py::reinterpret_borrow<py::object>(name)).ptr());
    values.push_back(value.ptr());
    return false;
  }

  Passed passed() const { return {values, keywords}; }

private:
  size_t givenKeywords;
  LaunchList<PyObject *> values;
  LaunchList<PyObject *> keywords;
  InlineVector<py::object, 24> kept;
};

} // namespace despina::python
