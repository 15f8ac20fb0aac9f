#include "python/Borrowing.h"

#include "python/TorchTensors.h"
#include "runtime/Settings.h"
#include "runtime/cuda/Card.h"
#include "runtime/host/Mappings.h"

namespace despina::python {

using namespace runtime;

namespace {

/// One of PyTorch's storages that is mapped once. Finding that out takes a system call.
struct KnownStorage {
  const void *identity;
  uint64_t begin;
  /// A weak reference to it, since another may take its place once it has been freed.
  PyObject *reference;

  bool is(const void *other, uint64_t address) const {
    return identity == other && begin == address && !own(PyObject_CallNoArgs(reference)).is_none();
  }
};

std::array<KnownStorage, 251> knownStorages;

Lender lenderOf(const Specializer::Origin &origin, MemoryRange storage) {
  if (origin.device == hostDevice && isInHeap(storage))
    return Lender::Allocator;
  const void *identity = storageIdentity(origin.tensor);
  KnownStorage &known = knownStorages[std::bit_cast<uintptr_t>(identity) % knownStorages.size()];
  if (identity && known.is(identity, storage.begin)) [[likely]]
    return Lender::Allocator;

  if (origin.device == hostDevice
          ? mayBeMappedTwice(storage)
          : !cuda::Card::get(origin.device, *currentSettings()).driver().isPlain(storage.begin))
    return Lender::Mapping;
  if (identity) {
    const py::object object = attribute<"untyped_storage">(origin.tensor)();
    PyObject *reference = own(PyWeakref_NewRef(object.ptr(), nullptr)).release().ptr();
    Py_XDECREF(std::exchange(known, {identity, storage.begin, reference}).reference);
  }
  return Lender::Allocator;
}

} // namespace

bool isBorrowed(const Specializer::Origin &origin) {
  return origin.isBorrowedArray || (origin.tensor && hasBorrowedStorage(origin.tensor));
}

void findLenders(const Specializer &arguments, std::span<const unsigned> written,
                 LaunchList<Lender> &lenders) {
  for (const Specializer::Origin &origin : arguments.origins)
    lenders.push_back(isBorrowed(origin) ? Lender::Allocator : Lender::None);
  if (std::ranges::count(lenders, Lender::Allocator) < 2)
    return lenders.clear();

  const auto ask = [&](size_t number) {
    const MemoryRange storage = arguments.storage[number];
    if (lenders[number] == Lender::Allocator && storage.begin != storage.end)
      lenders[number] = lenderOf(arguments.origins[number], storage);
  };
  std::ranges::for_each(written, ask);
  // What is only read matters only beside a mapping that is written.
  if (std::ranges::count(lenders, Lender::Mapping) != 0) [[unlikely]]
    for (size_t number = 0; number < lenders.size(); ++number)
      ask(number);
}

} // namespace despina::python
