#include "frontend/Objects.h"

#include "frontend/Limits.h"
#include "frontend/semantics/Conversions.h"

#include <bit>

namespace despina::frontend {

namespace {

bool isAggregate(py::handle object) { return isInstance<"Aggregate">(object); }

/// An instance of `type` whose `__init__` has not run.
py::object allocate(py::handle type) {
  PyObject *instance = PyType_GenericAlloc(reinterpret_cast<PyTypeObject *>(type.ptr()), 0);
  if (!instance)
    throw py::error_already_set();
  return py::reinterpret_steal<py::object>(instance);
}

Literal toLiteral(py::handle number) {
  if (PyBool_Check(number.ptr()))
    return Literal::ofBool(number.ptr() == Py_True);
  if (PyFloat_Check(number.ptr()))
    return Literal::ofFloat(PyFloat_AS_DOUBLE(number.ptr()));
  int overflow = 0;
  int64_t small = PyLong_AsLongLongAndOverflow(number.ptr(), &overflow);
  if (!overflow)
    return Literal::ofInteger(small);
  uint64_t large = PyLong_AsUnsignedLongLong(number.ptr());
  if (!PyErr_Occurred())
    return Literal::ofInteger(large);
  PyErr_Clear();
  throw Mistake("the constant ", describe(number), " is out of range for any integer type");
}

/// Applies a function to the leaves of nested tuples. Every value that enters a kernel or is
/// assigned in one passes through here, so this is where the limits on tuples are kept.
class TupleMapper {
public:
  using Replace = py::object (*)(py::handle);
  /// `unwrap` may turn any object into a tuple.
  TupleMapper(Replace unwrap, Replace replace) : unwrap(unwrap), replace(replace) {}

  py::object map(py::handle wrapped, unsigned depth = 0) {
    py::object object = unwrap(wrapped);
    if (!PyTuple_Check(object.ptr()))
      return replace(object);
    members += PyTuple_GET_SIZE(object.ptr());
    if (depth == MaxTupleDepth || members > MaxTupleMembers)
      throw Mistake("the value is past the limit on tuples: at most ", MaxTupleMembers,
                    " members, nested at most ", MaxTupleDepth, " deep");
    py::list parts;
    for (py::handle part : object)
      parts.append(map(part, depth + 1));
    return withParts(object, parts);
  }

private:
  Replace unwrap, replace;
  uint64_t members = 0;
};

/// Counts the levels and members of a walk through tuples and aggregates. An aggregate is made by
/// Python, so nothing has checked it before.
class Descent {
public:
  explicit Descent(size_t parts) {
    members = (depth == 0 ? 0 : members) + parts;
    if (depth == MaxTupleDepth || members > MaxTupleMembers)
      throw Mistake("the value is past the limit on tuples and aggregates: at most ",
                    MaxTupleMembers, " members, nested at most ", MaxTupleDepth, " deep");
    ++depth;
  }
  Descent(const Descent &) = delete;
  ~Descent() { --depth; }

private:
  static inline thread_local unsigned depth = 0;
  static inline thread_local uint64_t members = 0;
};

py::object itself(py::handle object) { return py::reinterpret_borrow<py::object>(object); }

py::object withoutWrapper(py::handle object) {
  py::object value = itself(object);
  for (unsigned depth = 0; isInstance<"constexpr">(value); value = field<"value">(value))
    if (++depth > MaxTupleDepth)
      throw Mistake("a tl.constexpr cannot hold itself");
  return PyList_Check(value.ptr()) ? py::tuple(value) : value;
}

py::object withoutNumPy(py::handle object) {
  std::string_view type = Py_TYPE(object.ptr())->tp_name;
  if (type.starts_with("numpy.") && type != "numpy.ndarray" && py::hasattr(object, "item"))
    return object.attr("item")();
  return itself(object);
}

} // namespace

py::module_ hooks() { return py::module_::import("despina.language._hooks"); }

py::object makeTensor(const Value &value) {
  Session::current().settleLayouts();
  py::object tensor = allocate(hook<"tensor">());
  py::setattr(tensor, interned<"handle">(), py::cast(TensorHandle{value, Session::current().id}));
  return tensor;
}

Value &valueIn(py::handle tensor) {
  auto &handle = field<"handle">(tensor).cast<TensorHandle &>();
  if (handle.session != Session::current().id)
    throw Mistake("this ", handle.value, " was made while compiling another kernel");
  return handle.value;
}

Operand toOperand(py::handle object) {
  if (isTensor(object))
    return valueIn(object);
  if (isNumber(object))
    return toLiteral(object);
  py::object plain = normalize(object);
  if (isTensor(plain) || isNumber(plain))
    return toOperand(plain);
  throw Mistake("expected a tensor or a number, got ", describe(plain));
}

py::object toPython(const Literal &literal) {
  if (literal.kind == Literal::Kind::Bool)
    return py::bool_(literal.integer != 0);
  if (literal.kind == Literal::Kind::Float)
    return py::float_(literal.real);
  if (literal.integer < 0)
    return py::int_(static_cast<int64_t>(literal.integer));
  return py::int_(static_cast<uint64_t>(literal.integer));
}

std::string describe(py::handle object) { return py::repr(object); }

py::object normalize(py::handle object) {
  return TupleMapper(withoutWrapper, withoutNumPy).map(object);
}

std::optional<py::tuple> partsOf(py::handle object) {
  if (PyTuple_Check(object.ptr()))
    return py::reinterpret_borrow<py::tuple>(object);
  if (isAggregate(object))
    return field<"_parts">(object)();
  return std::nullopt;
}

py::object withParts(py::handle like, const py::tuple &parts) {
  if (isAggregate(like))
    return field<"_with_parts">(like)(parts);
  bool isNamed = !PyTuple_CheckExact(like.ptr()) && py::hasattr(like, interned<"_make">());
  return isNamed ? field<"_make">(like)(parts) : py::object(parts);
}

py::object mapLeaves(py::handle object, const std::function<py::object(py::handle)> &replace) {
  std::optional<py::tuple> parts = partsOf(object);
  if (!parts)
    return replace(object);
  Descent inside(parts->size());
  py::list replaced;
  for (py::handle part : *parts)
    replaced.append(mapLeaves(part, replace));
  return withParts(object, replaced);
}

py::object mapTensors(py::handle object, const std::function<Value(const Value &)> &replace) {
  return mapLeaves(object, [&](py::handle leaf) {
    return isTensor(leaf) ? makeTensor(replace(valueIn(leaf)))
                          : py::reinterpret_borrow<py::object>(leaf);
  });
}

py::object zipLeaves(py::handle first, py::handle second,
                     const std::function<py::object(py::handle, py::handle)> &combine) {
  std::optional<py::tuple> left = partsOf(first), right = partsOf(second);
  if (!left && !right)
    return combine(first, second);
  if (!left || !right || Py_TYPE(first.ptr()) != Py_TYPE(second.ptr()) ||
      left->size() != right->size())
    return {};
  Descent inside(left->size());
  py::list combined;
  for (size_t index = 0; index < left->size(); ++index) {
    py::object part = zipLeaves((*left)[index], (*right)[index], combine);
    if (!part)
      return {};
    combined.append(part);
  }
  return withParts(first, combined);
}

bool isSameConstant(py::handle first, py::handle second) {
  if (first.is(second))
    return true;
  if (Py_TYPE(first.ptr()) != Py_TYPE(second.ptr()) || isTensor(first))
    return false;
  if (PyFloat_Check(first.ptr()))
    return std::bit_cast<uint64_t>(first.cast<double>()) ==
           std::bit_cast<uint64_t>(second.cast<double>());
  return first.equal(second);
}

py::object decay(py::handle object) {
  // An aggregate is a leaf here: its numbers are its `tl.constexpr` fields.
  auto asTensor = [](py::handle leaf) {
    return isNumber(leaf) ? makeTensor(toValue(toLiteral(leaf))) : itself(leaf);
  };
  return TupleMapper(itself, asTensor).map(object);
}

} // namespace despina::frontend
