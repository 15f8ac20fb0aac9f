// Specializer: splits a call's arguments into what picks the code and what the code is given.
//
//   (x: fp16 tensor at 0x7f00, n=48, stride=1, BLOCK=64)
//     key         *fp16 by 16 | i32 by 16 | constant 1 | constant 64
//     parameters  0x7f00, 48
//
// One walk makes the key and, when asked, the description that the compiler gets, so the two
// cannot disagree.
#pragma once

#include "python/Call.h"
#include "python/Tensors.h"

namespace despina::python {

class Specializer {
public:
  /// `call` must be complete.
  explicit Specializer(const Call &call, bool describes = false);

  /// Equal for two calls only if the same code serves both. `context` tells apart what else
  /// compilation depends on.
  py::object key(uint64_t context);

  /// Where the tensors are. Raises ValueError if a kernel cannot reach them all from one device.
  /// `noDevice` if none of them says.
  runtime::DeviceIndex device() const;

  /// What a kernel parameter came from. `tensor` is null unless it points into one.
  struct Origin {
    const Parameter *parameter;
    PyObject *tensor;
    runtime::DeviceIndex device;
  };

  /// One entry in each for every kernel parameter.
  std::pmr::vector<uint64_t> parameters;
  std::pmr::vector<runtime::MemoryRange> spans;
  std::pmr::vector<Origin> origins;
  /// The exchange API of one of the tensors, if any has one.
  const ExchangeApi *api = nullptr;

  /// If it describes: one entry for each Python parameter. That is a list of entries for a tuple,
  /// and otherwise a pair: ("constexpr", value), (type, divisibility), or for a descriptor
  /// (type, (divisibility of each kernel parameter, whether it pads with NaN)). A tensor that
  /// 32-bit offsets do not span has a third item, "large".
  py::object descriptions;

private:
  enum class Tag : uint8_t;

  py::object add(PyObject *value);
  py::object addTuple(PyObject *tuple);
  py::object addTensor(PyObject *tensor, const TensorView &view);
  py::object addDescriptor(py::handle descriptor);
  py::object addInteger(PyObject *integer);
  py::object addFloat(double value, ScalarType type);
  py::object addAnnotatedScalar(PyObject *value, ScalarType type);
  py::object addRuntime(Tag tag, ScalarType type, uint64_t bits, bool hasAlignment);
  py::object addConstant(PyObject *value);
  py::object keyRuntime(Tag tag, ScalarType type, uint64_t bits, bool hasAlignment);
  void keyConstant(PyObject *value);
  void keyText(PyObject *string);
  void pass(uint64_t bits, runtime::MemoryRange span = {}, PyObject *tensor = nullptr,
            runtime::DeviceIndex device = noDevice);
  [[noreturn]] void reject(PyObject *type, const std::string &problem) const;

  template <typename... Values>
  void write(const Values &...values) {
    (keyBytes.append(reinterpret_cast<const char *>(&values), sizeof values), ...);
  }

  const Signature &signature;
  const Parameter *parameter = nullptr;
  bool describes;
  std::pmr::string keyBytes;
  /// The constants that are compared as Python objects.
  std::pmr::vector<py::object> keyObjects;
  /// Objects that `origins` names and that the call itself may not keep alive.
  std::pmr::vector<py::object> kept;
};

} // namespace despina::python
