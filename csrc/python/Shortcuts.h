// Shortcuts: an inline cache that takes a repeated launch straight to its compiled kernel.
//
// The general launch finds its way by some thirty look-ups in Python objects, any of which users
// may edit: the layers of decorators, an autotuner's choice and its fields, the hooks, the compiled
// kernels. A shortcut holds their outcome for one form of call, until the edition in Watch.h ends.
// The arguments still pass through the Specializer, so the two ways cannot choose differently.
#pragma once

#include "python/NativeKernel.h"
#include "python/Watch.h"

namespace despina::python {

/// A call's arguments, as Python's vector call protocol passes them.
struct Passed {
  /// The positional ones, then one for each keyword.
  std::span<PyObject *const> values;
  std::span<PyObject *const> keywords;

  std::span<PyObject *const> positional() const {
    return values.first(values.size() - keywords.size());
  }
};

/// A CompiledKernel, with what selects it.
struct Selection {
  /// The settings and sources that it was compiled under.
  uint64_t context = 0;
  runtime::DeviceIndex device = noDevice;
  PyObject *compiled = nullptr;
  const NativeKernel *kernel = nullptr;
};

/// The objects that a general launch has gone through, each watched before it was read.
struct Route {
  void pass(py::handle object, PyTypeObject *stockType) {
    isRepeatable = isRepeatable && Py_TYPE(object.ptr()) == stockType && watchAttributes(object);
  }
  void passItems(py::handle dictionary) { isRepeatable = isRepeatable && watchItems(dictionary); }

  /// False once the way has depended on anything but watched objects and the arguments.
  bool isRepeatable = true;
  uint64_t startedIn = edition;
  py::object function;
  /// Null without an autotuner.
  py::object tuner, config;
};

class Shortcut {
public:
  /// Null if `kernel` has none for this form of call. Does what passing the autotuner would do.
  static std::shared_ptr<const Shortcut> find(py::handle kernel, const Passed &passed);

  /// Has later calls like this one skip `route`, if they can.
  static void remember(py::handle kernel, const Passed &passed, const Route &route,
                       const Call &call, const Specializer &arguments, const Selection &selection);

  const Signature &signature() const { return *bound; }
  /// Gives every parameter of `call`, which has the positional arguments, its value.
  void complete(Call &call, const Passed &passed) const;
  /// Null if no launch of this edition has had such arguments.
  const Selection *select(const Specializer &arguments, uint64_t context,
                          runtime::DeviceIndex device) const;

private:
  struct Variant {
    Specializer::SavedKey key;
    Selection selection;
  };

  /// A list that the general launch reads, and what it held.
  struct ListCopy {
    py::object list;
    py::tuple items;
  };

  static std::shared_ptr<Shortcut> record(const Passed &passed, const Route &route,
                                          const Call &call);
  bool recordTuner(const Passed &passed, const Route &route, const Call &call);
  bool copyList(const py::object &list);
  bool pin(const Passed &passed, size_t index);
  bool fits(const Passed &passed) const;

  uint64_t madeIn = edition;
  size_t positional = 0;
  py::tuple keywords;
  /// For each keyword that names a parameter: its index among the passed values, and among those.
  std::vector<std::pair<size_t, size_t>> places;
  /// Launch options and the autotuner's keys: indices of passed values, with what they must be.
  std::vector<std::pair<size_t, py::object>> pinned;
  /// For each parameter that is not passed, its index and its value from the config or default.
  std::vector<std::pair<size_t, py::object>> supplied;
  std::vector<ListCopy> lists;
  /// The route's objects with their `__class__` and `__dict__`: no watcher hears of a new one.
  std::vector<std::tuple<PyObject *, PyTypeObject *, PyObject *>> watched;
  py::object binder, config;
  const Signature *bound = nullptr;
  std::vector<Variant> variants;
};

} // namespace despina::python
