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

  /// The key without the launch options, in a form that is quicker to compare.
  struct SavedKey {
    std::string bytes;
    std::vector<py::object> objects;
  };
  SavedKey saveKey() const;
  /// It may be false of equal keys, since it compares objects by identity.
  bool matches(const SavedKey &saved) const;

  /// Where the launch runs. Raises ValueError if a kernel cannot reach them all from one device.
  /// `noDevice` if none of them says.
  runtime::DeviceIndex device() const;
  /// Whether it has tensors, and all are in the host's memory.
  bool isInHostMemory() const { return isOnOneDevice && latestDevice == runtime::hostDevice; }

  /// What a kernel parameter came from. `tensor` is null unless it points into one.
  struct Origin {
    const Parameter *parameter;
    PyObject *tensor;
    runtime::DeviceIndex device;
    bool isBorrowedArray = false;
    /// Whether the tensor spans the whole of its storage.
    bool fillsStorage = false;
  };

  /// One entry in each for every kernel parameter.
  LaunchList<uint64_t> parameters;
  LaunchList<runtime::MemoryRange> storage;
  LaunchList<Origin> origins;
  /// The exchange API of one of the tensors, if any has one.
  const ExchangeApi *api = nullptr;
  /// Whether some tensor has no memory, and so is on `noDevice`.
  bool hasStandIn = false;
  /// The kernel parameters whose tensors 32-bit offsets do not span.
  LaunchList<unsigned> largeParameters;

  /// If it describes: one entry for each Python parameter. That is a list of entries for a tuple,
  /// and otherwise a pair: ("constexpr", value), (type, divisibility), or for a descriptor
  /// (type, (divisibility of each kernel parameter, whether it pads with NaN, whether it rounds to
  /// TF32)). A tensor that 32-bit offsets do not span has a third item, "large".
  py::object descriptions;

private:
  enum class Tag : uint8_t;

  py::object add(PyObject *value);
  py::object addUnusual(PyObject *value);
  py::object addTuple(PyObject *tuple);
  py::object addTensor(PyObject *tensor, const TensorView &view);
  py::object addDescriptor(py::handle descriptor);
  py::object addInteger(PyObject *integer);
  py::object addFloat(double value, Scalar type);
  py::object addAnnotatedScalar(PyObject *value, Scalar type);
  py::object addRuntime(Tag tag, Scalar type, uint64_t bits, bool hasAlignment);
  py::object addConstant(PyObject *value);
  py::object keyRuntime(Tag tag, Scalar type, uint64_t bits, bool hasAlignment);
  void keyConstant(PyObject *value);
  bool keyFunction(PyObject *function);
  /// False if the object is open already.
  bool open(Tag tag, PyObject *object);
  void keyText(PyObject *string);
  void pass(uint64_t bits, runtime::MemoryRange reachable = {}, PyObject *tensor = nullptr,
            runtime::DeviceIndex device = noDevice);
  void noteTensor(const TensorView &view);
  [[noreturn]] void reject(PyObject *type, const std::string &problem) const;

  template <typename... Values>
  void write(const Values &...values) {
    (keyBytes.append({reinterpret_cast<const char *>(&values), sizeof(Values)}), ...);
  }

  const Signature &signature;
  const Parameter *parameter = nullptr;
  bool describes;
  runtime::DeviceIndex latestDevice = noDevice;
  bool isOnOneDevice = true;
  InlineVector<char, 1024> keyBytes;
  /// Where the parameters' part of `keyBytes` ends, and the launch options begin.
  size_t parameterBytes = 0;
  /// The constants that are compared as Python objects.
  LaunchList<py::object> keyObjects;
  /// The functions and other objects whose parts are being keyed, since one may hold itself.
  InlineVector<PyObject *, 4> openObjects;
  /// Objects that `origins` names and that the call itself may not keep alive.
  LaunchList<py::object> kept;
};

} // namespace despina::python
