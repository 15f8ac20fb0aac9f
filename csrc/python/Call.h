// Call: the arguments of one launch, bound to a kernel's parameters.
#pragma once

#include "python/Tensors.h"
#include "support/InlineVector.h"

namespace despina::python {

/// Few kernels have more parameters than this.
template <typename T>
using LaunchList = InlineVector<T, 48>;

/// Both are strings.
inline bool sameName(PyObject *first, PyObject *second) {
  return first == second ||
         (!(PyUnicode_CHECK_INTERNED(first) && PyUnicode_CHECK_INTERNED(second)) &&
          PyUnicode_Compare(first, second) == 0);
}

inline void requireString(PyObject *name) {
  if (!PyUnicode_Check(name)) [[unlikely]]
    raiseAtCaller(PyExc_TypeError, "an argument's name must be a string, got " + quote(name));
}

/// One parameter of a `@jit` function.
struct Parameter {
  /// Interned.
  py::object name;
  /// Null if it has none.
  py::object defaultValue;
  bool isConstexpr = false;
  /// It points to memory that the kernel may not write.
  bool isConst = false;
  /// Whether a value of 1, and a value or address that 16 divides, get code of their own.
  bool specializesOne = true;
  bool specializesAlignment = true;
  /// The type that its annotation fixes, or its pointee's.
  std::optional<Scalar> type;
  bool isPointer = false;
};

struct Signature {
  std::string kernelName;
  std::vector<Parameter> parameters;
  /// The bytes of the latest launch's key. The next is likely the same, and these are hashed.
  mutable py::object latestKey;
  /// A dictionary with each name, in order. Copying it is quicker than filling an empty one.
  mutable py::object blankNames;

  /// `name` is a string.
  std::optional<size_t> find(PyObject *name) const;

  /// Raises `type`, about the argument for `parameter`.
  [[noreturn]] void reject(PyObject *type, const Parameter &parameter,
                           const std::string &problem) const;
};

class Call {
public:
  struct Keyword {
    py::object name;
    py::object value;
    /// Otherwise it is a launch option, such as `num_warps`.
    bool isParameter;
  };

  /// `positional` must outlive the call.
  Call(const Signature &signature, std::span<PyObject *const> positional);

  /// Raises TypeError if the name already has a value.
  void add(PyObject *name, PyObject *value);
  void addAll(py::handle dictionary);
  /// Replaces the keyword of that name, if there is one.
  void assign(PyObject *name, PyObject *value);

  /// Gives the remaining parameters their defaults. Raises TypeError if one has none.
  void complete();

  /// The parameters that have values, by name.
  py::dict parametersByName() const;
  py::dict keywordsByName() const;
  /// Both of the above.
  py::dict everythingByName() const;

  const Signature &signature;
  std::span<PyObject *const> positional;
  LaunchList<Keyword> keywords;
  /// One for each parameter. Null where it has no value yet.
  LaunchList<PyObject *> values;
  /// For each parameter, its tensor's view if an autotuner has taken it. Whoever calls the user's
  /// code must clear this, since that may change a tensor.
  LaunchList<std::optional<TensorView>> views;
};

} // namespace despina::python
