#include "python/Specializer.h"

#include "python/Devices.h"
#include "support/LargeTensors.h"
#include "support/NumberFormats.h"

namespace despina::python {

using runtime::DeviceIndex;
using runtime::hostDevice;

enum class Specializer::Tag : uint8_t {
  Scalar,
  Pointer,
  LargePointer,
  Descriptor,
  Tuple,
  List,
  None,
  Bool,
  Integer,
  Float,
  Text,
  Object,
  Function,
  Dictionary,
  Parts,
};

namespace {

constexpr unsigned alignment = 16;

/// A kernel that is given a tensor's first row may well index all the rows, and one that is given
/// the last may walk back.
bool isLarge(const TensorView &view, Scalar type) {
  const auto endOf = [&](runtime::MemoryRange range) {
    return range.end == runtime::anyMemory.end ? view.address : std::max(range.end, view.address);
  };
  const uint64_t begin = view.span.end == runtime::anyMemory.end ? view.address : view.span.begin;
  const uint64_t before = view.storage.end == runtime::anyMemory.end
                              ? 0
                              : view.address - std::min(view.storage.begin, view.address);
  const uint64_t end = std::max(endOf(view.span), endOf(view.storage));
  const uint64_t bytes = std::max(end - begin, before), whole = before + (end - view.address);
  if (whole < LargeElements && bytes < LargeElements) [[likely]]
    return false;
  if (whole / bytesOf(type) >= LargeStorageElements)
    return true;
  return bytes / bytesOf(type) >= LargeElements;
}

/// Turns a list that contains itself into a RecursionError.
struct RecursionGuard {
  RecursionGuard() {
    if (Py_EnterRecursiveCall(" in a kernel's argument"))
      throw py::error_already_set();
  }
  ~RecursionGuard() { Py_LeaveRecursiveCall(); }
};

bool isSequence(PyObject *value) { return PyTuple_Check(value) || PyList_Check(value); }

/// One entry for each axis of a descriptor.
using AxisList = InlineVector<int64_t, 8>;

void readIntegers(py::handle iterable, AxisList &integers) {
  const py::object sequence = own(PySequence_Fast(iterable.ptr(), "expected a list of integers"));
  for (PyObject *item : itemsOf(sequence.ptr()))
    if (integers.push_back(PyLong_AsLongLong(item)) == -1 && PyErr_Occurred())
      throw py::error_already_set();
}

[[gnu::cold, gnu::noinline]] py::object describeRuntime(const char *prefix, Scalar type,
                                                        bool isAligned, bool isLarge) {
  const py::tuple pair =
      py::make_tuple(prefix + std::string(spellingOf(type)), isAligned ? alignment : 1);
  return isLarge ? pair + py::make_tuple("large") : py::object(pair);
}

} // namespace

Specializer::Specializer(const Call &call, bool describes)
    : signature(call.signature), describes(describes) {
  if (describes)
    descriptions = py::list();

  for (size_t index = 0; index < call.values.size(); ++index) {
    parameter = &signature.parameters[index];
    PyObject *value = call.values[index];
    const bool isViewed = !call.views.empty() && call.views[index] && !parameter->type;
    const py::object description = parameter->isConstexpr ? addConstant(value)
                                   : isViewed             ? addTensor(value, *call.views[index])
                                                          : add(value);
    if (describes)
      check(PyList_Append(descriptions.ptr(), description.ptr()));
  }
  parameterBytes = keyBytes.size();
  for (const Call::Keyword &keyword : call.keywords) {
    if (!keyword.isParameter) {
      keyText(keyword.name.ptr());
      keyConstant(keyword.value.ptr());
    }
  }
}

py::object Specializer::key(uint64_t context) {
  write(context);
  py::object &bytes = signature.latestKey;
  if (!bytes || std::string_view(PyBytes_AS_STRING(bytes.ptr()), PyBytes_GET_SIZE(bytes.ptr())) !=
                    std::string_view(keyBytes.data(), keyBytes.size()))
    bytes = own(PyBytes_FromStringAndSize(keyBytes.data(), Py_ssize_t(keyBytes.size())));
  keyBytes.resize(keyBytes.size() - sizeof context);
  if (keyObjects.empty())
    return bytes;
  const py::object first = bytes; // allocating may run code that launches this kernel
  py::tuple key(keyObjects.size() + 1);
  key[0] = first;
  for (size_t index = 0; index < keyObjects.size(); ++index)
    key[index + 1] = keyObjects[index];
  return std::move(key);
}

Specializer::SavedKey Specializer::saveKey() const {
  return {{keyBytes.data(), parameterBytes}, {keyObjects.begin(), keyObjects.end()}};
}

bool Specializer::matches(const SavedKey &saved) const {
  return saved.bytes == std::string_view(keyBytes.data(), parameterBytes) &&
         std::ranges::equal(saved.objects, keyObjects, &py::object::is);
}

DeviceIndex Specializer::device() const {
  if (!isOnOneDevice) [[unlikely]]
    return deviceForMixedTensors(*this, signature);
  return latestDevice == hostDevice ? deviceForHostTensors(*this) : latestDevice;
}

void Specializer::reject(PyObject *type, const std::string &problem) const {
  signature.reject(type, *parameter, problem);
}

[[gnu::always_inline]] inline void Specializer::pass(uint64_t bits, runtime::MemoryRange reachable,
                                                     PyObject *tensor, DeviceIndex device) {
  parameters.push_back(bits);
  storage.push_back(reachable);
  origins.push_back({parameter, tensor, device});
}

/// It belongs to the latest parameter.
void Specializer::noteTensor(const TensorView &view) {
  origins.back().isBorrowedArray = view.isBorrowedArray;
  origins.back().fillsStorage =
      view.span.begin <= view.storage.begin && view.span.end >= view.storage.end;
  api = view.api ? view.api : api;
  if (view.device == noDevice) [[unlikely]] {
    hasStandIn = true;
    return;
  }
  isOnOneDevice &= latestDevice == noDevice || latestDevice == view.device;
  latestDevice = view.device;
}

py::object Specializer::add(PyObject *value) {
  if (value == Py_None)
    return addConstant(value);
  if (isSequence(value))
    return addTuple(value);
  if (parameter->type && !parameter->isPointer)
    return addAnnotatedScalar(value, *parameter->type);
  if (PyBool_Check(value) && !parameter->isPointer)
    return addRuntime(Tag::Scalar, Scalar::Bool, value == Py_True, false);
  if (PyLong_Check(value))
    return addInteger(value);
  if (PyFloat_CheckExact(value) && !parameter->isPointer)
    return addFloat(PyFloat_AS_DOUBLE(value), Scalar::Float32);
  if (const std::optional<TensorView> view = viewThroughApi(value)) [[likely]]
    return addTensor(value, *view);
  return addUnusual(value);
}

[[gnu::noinline]] py::object Specializer::addUnusual(PyObject *value) {
  if (isInstance<"TensorDescriptor">(value))
    return addDescriptor(value);
  if (const std::optional<TensorView> view = inspectTensor(value))
    return addTensor(value, *view);

  if (parameter->isPointer)
    reject(PyExc_TypeError, "must be a tensor, got " + quote(value));
  if (service("is_compile_time_value")(py::handle(value)).cast<bool>())
    return addConstant(value);
  const py::object number = service("as_number")(py::handle(value));
  if (number.is_none())
    reject(PyExc_TypeError, "must be a tensor, a number, None or a tuple of those, unless it is "
                            "annotated as tl.constexpr. Got " +
                                quote(value));
  return add(number.ptr());
}

py::object Specializer::addTuple(PyObject *tuple) {
  const py::object &items = kept.push_back(own(PySequence_Tuple(tuple)));
  const std::span<PyObject *const> elements = itemsOf(items.ptr());
  write(Tag::Tuple, uint32_t(elements.size()), PyTuple_CheckExact(tuple));
  if (!PyTuple_CheckExact(tuple))
    keyObjects.push_back(py::type::of(py::handle(tuple)));
  py::object entries = describes ? py::object(py::list()) : py::object();
  const RecursionGuard guard;
  for (PyObject *element : elements) {
    const py::object entry = add(element);
    if (describes)
      check(PyList_Append(entries.ptr(), entry.ptr()));
  }
  return entries;
}

[[gnu::always_inline]] inline py::object Specializer::addTensor(PyObject *tensor,
                                                                const TensorView &view) {
  pass(view.address, view.storage, tensor, view.device);
  noteTensor(view);
  const Scalar type = parameter->type.value_or(view.type);
  const bool needsWidening = isLarge(view, type);
  if (needsWidening) [[unlikely]]
    largeParameters.push_back(parameters.size() - 1);
  return keyRuntime(needsWidening ? Tag::LargePointer : Tag::Pointer, type, view.address, true);
}

py::object Specializer::addRuntime(Tag tag, Scalar type, uint64_t bits, bool hasAlignment) {
  pass(bits, tag == Tag::Pointer ? runtime::anyMemory : runtime::MemoryRange());
  return keyRuntime(tag, type, bits, hasAlignment);
}

py::object Specializer::keyRuntime(Tag tag, Scalar type, uint64_t bits, bool hasAlignment) {
  const bool isAligned = hasAlignment && parameter->specializesAlignment && bits % alignment == 0;
  write(std::array{uint8_t(tag), uint8_t(uint8_t(type) * 2 + isAligned)});
  if (!describes) [[likely]]
    return {};
  const char *prefix = tag == Tag::Scalar ? "" : parameter->isConst ? "*k" : "*";
  return describeRuntime(prefix, type, isAligned, tag == Tag::LargePointer);
}

py::object Specializer::addInteger(PyObject *integer) {
  int overflow = 0;
  const int64_t value = PyLong_AsLongLongAndOverflow(integer, &overflow);
  const uint64_t bits = overflow ? PyLong_AsUnsignedLongLong(integer) : value;
  if (overflow && PyErr_Occurred()) {
    PyErr_Clear();
    reject(PyExc_OverflowError, "does not fit in 64 bits: " + quote(integer));
  }
  if (parameter->isPointer)
    return addRuntime(Tag::Pointer, *parameter->type, bits, true);
  if (!parameter->type) {
    if (bits == 1 && parameter->specializesOne)
      return addConstant(py::int_(1).ptr());
    return addRuntime(Tag::Scalar,
                      overflow                  ? Scalar::UInt64
                      : value == int32_t(value) ? Scalar::Int32
                                                : Scalar::Int64,
                      bits, true);
  }

  // As in C, an annotated type takes a value of either sign that has its width.
  const unsigned spare = 64 - 8 * bytesOf(*parameter->type);
  const int64_t extended = int64_t(bits << spare) >> spare;
  if (spare && (overflow || (value != extended && bits >> (64 - spare))))
    reject(PyExc_OverflowError, "does not fit its type, " +
                                    std::string(spellingOf(*parameter->type)) + ": " +
                                    quote(integer));
  return addRuntime(Tag::Scalar, *parameter->type, extended, true);
}

py::object Specializer::addFloat(double value, Scalar type) {
  if (isFloat8(type))
    reject(PyExc_TypeError, "cannot be a scalar of type " + std::string(spellingOf(type)));
  const uint64_t bits = type == Scalar::Float32 ? std::bit_cast<uint32_t>(float(value))
                        : type == Scalar::Float64
                            ? std::bit_cast<uint64_t>(value)
                            : encodeFloat(value, type == Scalar::Float16 ? formatF16 : formatBf16);
  return addRuntime(Tag::Scalar, type, bits, false);
}

py::object Specializer::addAnnotatedScalar(PyObject *value, Scalar type) {
  const bool isPlain = PyLong_Check(value) || PyFloat_CheckExact(value);
  const py::object number =
      isPlain ? py::reinterpret_borrow<py::object>(value) : service("as_number")(py::handle(value));
  if (number.is_none() || (!isFloat(type) && !PyLong_Check(number.ptr())))
    reject(PyExc_TypeError,
           "is annotated as " + std::string(spellingOf(type)) + ", got " + quote(value));
  if (isFloat(type))
    return addFloat(py::float_(number), type);
  if (type == Scalar::Bool)
    return addRuntime(Tag::Scalar, type, check(PyObject_IsTrue(number.ptr())), false);
  return addInteger(number.ptr());
}

py::object Specializer::addDescriptor(py::handle descriptor) {
  PyObject *base = kept.push_back(attribute<"base">(descriptor)).ptr();
  const std::optional<TensorView> view = inspectTensor(base);
  AxisList shape, strides, block;
  readIntegers(attribute<"shape">(descriptor), shape);
  readIntegers(attribute<"strides">(descriptor), strides);
  readIntegers(attribute<"block_shape">(descriptor), block);
  const bool padsWithNaN = attribute<"padding">(descriptor).equal(py::handle(interned<"nan">()));
  const bool rounds = check(PyObject_IsTrue(attribute<"round_f32_to_tf32">(descriptor).ptr()));
  const size_t rank = shape.size();
  // A descriptor checks itself when it is made, but its fields may have been set since.
  if (!view || rank == 0 || strides.size() != rank || block.size() != rank || strides.back() != 1 ||
      std::ranges::any_of(shape, [](int64_t extent) { return extent < 0 || extent > INT32_MAX; }))
    reject(PyExc_ValueError, "is not a valid tensor descriptor: " + quote(descriptor));

  const unsigned vector = alignment / bytesOf(view->type);
  InlineVector<unsigned, 16> divisibility;
  const auto passDivisible = [&](int64_t value, unsigned divisor) {
    pass(value);
    write(divisibility.push_back(value % divisor == 0 ? divisor : 1));
  };
  const bool needsWidening = isLarge(*view, view->type);
  if (needsWidening) [[unlikely]]
    largeParameters.push_back(parameters.size());
  write(Tag::Descriptor, view->type, padsWithNaN, rounds, needsWidening, uint32_t(rank));
  const py::object layout = attribute<"_layout_text">(descriptor);
  keyText(layout.ptr());
  passDivisible(int64_t(view->address), alignment);
  storage.back() = view->storage;
  origins.back() = {parameter, base, view->device};
  noteTensor(*view);
  for (size_t axis = 0; axis < rank; ++axis) {
    write(block[axis]);
    passDivisible(shape[axis], axis + 1 == rank ? vector : 1);
  }
  for (size_t axis = 0; axis + 1 < rank; ++axis)
    passDivisible(strides[axis], vector);
  if (!describes)
    return {};

  std::string type = "tensordesc<" + std::string(spellingOf(view->type));
  for (size_t axis = 0; axis < rank; ++axis)
    type += (axis ? ", " : "[") + std::to_string(block[axis]);
  py::list divisors;
  for (const unsigned divisor : divisibility)
    divisors.append(divisor);
  const py::tuple pair = py::make_tuple(type + "]" + layout.cast<std::string>() + ">",
                                        py::make_tuple(divisors, padsWithNaN, rounds));
  return needsWidening ? pair + py::make_tuple("large") : py::object(pair);
}

py::object Specializer::addConstant(PyObject *value) {
  keyConstant(value);
  return describes ? py::make_tuple("constexpr", py::handle(value)) : py::object();
}

void Specializer::keyText(PyObject *string) {
  Py_ssize_t size = 0;
  const char *text = PyUnicode_AsUTF8AndSize(string, &size);
  if (!text)
    throw py::error_already_set();
  write(Tag::Text, uint32_t(size));
  keyBytes.append({text, size_t(size)});
}

/// Python's equality will not do for numbers: 1, 1.0 and True are equal, and so are the two zeros.
void Specializer::keyConstant(PyObject *value) {
  if (PyLong_CheckExact(value)) {
    int overflow = 0;
    const int64_t integer = PyLong_AsLongLongAndOverflow(value, &overflow);
    if (!overflow)
      return write(Tag::Integer, integer);
  }
  if (value == Py_None)
    return write(Tag::None);
  if (PyBool_Check(value))
    return write(Tag::Bool, value == Py_True);
  if (PyUnicode_CheckExact(value))
    return keyText(value);
  if (PyFloat_Check(value))
    return write(Tag::Float, PyFloat_AS_DOUBLE(value));
  if (isInstance<"constexpr">(value)) {
    const RecursionGuard guard;
    return keyConstant(attribute<"value">(value).ptr());
  }
  if (PyFunction_Check(value) && keyFunction(value))
    return;

  keyObjects.push_back(py::type::of(py::handle(value)));
  if (isSequence(value)) {
    write(Tag::List, uint32_t(itemsOf(value).size()));
    const RecursionGuard guard;
    for (const py::handle element : own(PySequence_Tuple(value)))
      keyConstant(element.ptr());
    return;
  }
  if (Py_TYPE(value)->tp_hash != PyObject_HashNotImplemented &&
      Py_TYPE(value) != serviceType<"partial">()) [[likely]] {
    write(Tag::Object);
    keyObjects.push_back(py::reinterpret_borrow<py::object>(value));
    return;
  }
  const bool isDictionary = PyDict_CheckExact(value);
  if (!open(isDictionary ? Tag::Dictionary : Tag::Parts, value))
    return;
  const RecursionGuard guard;
  keyConstant(
      (isDictionary ? own(PyDict_Items(value)) : service("parts_of_constant")(py::handle(value)))
          .ptr());
  openObjects.resize(openObjects.size() - 1);
}

bool Specializer::open(Tag tag, PyObject *object) {
  const size_t depth = std::ranges::find(openObjects, object) - openObjects.begin();
  write(tag, uint32_t(depth));
  if (depth != openObjects.size())
    return false;
  openObjects.push_back(object);
  return true;
}

/// A lambda that is written at the launch is a new object each time, so what it is made of stands
/// for it. False for a function that has attributes.
bool Specializer::keyFunction(PyObject *function) {
  PyObject *attributes = reinterpret_cast<PyFunctionObject *>(function)->func_dict;
  if (attributes && PyDict_GET_SIZE(attributes) != 0)
    return false;
  if (!open(Tag::Function, function))
    return true;

  // The compiled kernel keeps the function alive, and with it the globals at this address.
  write(PyFunction_GET_GLOBALS(function));
  keyObjects.push_back(py::reinterpret_borrow<py::object>(PyFunction_GET_CODE(function)));
  const RecursionGuard guard;
  for (PyObject *part : {PyFunction_GET_DEFAULTS(function), PyFunction_GET_KW_DEFAULTS(function)})
    keyConstant(part ? part : Py_None);
  if (PyObject *cells = PyFunction_GET_CLOSURE(function))
    for (PyObject *cell : itemsOf(cells))
      keyConstant(PyCell_GET(cell) ? PyCell_GET(cell) : Py_None);
  openObjects.resize(openObjects.size() - 1);
  return true;
}

} // namespace despina::python
