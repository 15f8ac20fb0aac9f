// Loads, stores and atomics. Elements are visited in row-major order, and each is bounds-checked.
#include "eval/Planner.h"
#include "eval/RaceSites.h"
#include "support/races/Detector.h"
#include "tile/analysis/Effects.h"

#include <llvm/Support/FormatVariadic.h>

#include <cstring>

using namespace mlir;

namespace despina::eval {

namespace {

/// What is known of one access before it runs.
struct Site {
  Site(Operation *op, Planner &planner, const char *kind, Value pointers, Type values)
      : kind(kind), bytes(tile::elementBytes(values)), shape(tile::shapeOf(values)),
        targets(planner.targets.of(pointers)), where(tile::sourceStack(op->getLoc())),
        forRaces(raceSiteOf(op, values)) {
    auto kernel = op->getParentOfType<func::FuncOp>();
    for (unsigned parameter : targets.parameters) {
      auto name = kernel.getArgAttrOfType<StringAttr>(parameter, tile::NameAttr);
      targetNames.push_back(name ? "'" + name.str() + "'"
                                 : "parameter " + std::to_string(parameter));
    }
  }

  const char *kind;
  unsigned bytes;
  SmallVector<int64_t> shape;
  tile::Targets targets;
  std::vector<std::string> targetNames;
  std::vector<SourcePosition> where;
  std::optional<races::Site> forRaces;
};

/// One run of an access. Its elements usually lie in one tensor, which it remembers.
class Port {
public:
  Port(Frame &frame, const Site &site, bool writes)
      : frame(frame), site(site), writes(writes),
        races(site.forRaces ? frame.launch.races : nullptr) {
    // An earlier load may have seen a flag that another thread or process set.
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    if (races)
      races->enter(frame.programNumber, *site.forRaces, ++frame.accesses);
  }

  uint64_t read(size_t element, uint64_t address) {
    const uint64_t cell = peek(checked(element, address));
    if (races)
      races->touch(address, site.bytes, cell, cell, element);
    return cell;
  }

  void write(size_t element, uint64_t address, uint64_t cell) {
    void *bytes = checked(element, address);
    if (races)
      races->touch(address, site.bytes, peek(bytes), cell, element);
    withSize([&](auto size) { std::memcpy(bytes, &cell, size); });
  }

  /// Replaces an element by `change` of it, atomically for other threads and processes too.
  uint64_t update(size_t element, uint64_t address, auto change) {
    void *bytes = checked(element, address);
    auto swap = [&]<typename Word>(Word old) -> uint64_t {
      auto *word = static_cast<Word *>(bytes);
      while (!__atomic_compare_exchange_n(word, &old, Word(change(old)), false, __ATOMIC_SEQ_CST,
                                          __ATOMIC_SEQ_CST))
        continue;
      if (races)
        races->touch(address, site.bytes, old, change(old), element);
      return old;
    };
    const uint64_t guess = peek(bytes);
    return site.bytes == 1   ? swap(uint8_t(guess))
           : site.bytes == 2 ? swap(uint16_t(guess))
           : site.bytes == 4 ? swap(uint32_t(guess))
                             : swap(guess);
  }

private:
  uint64_t peek(const void *bytes) const {
    uint64_t cell = 0;
    withSize([&](auto size) { std::memcpy(&cell, bytes, size); });
    return cell;
  }

  /// Passes the element size as a constant, which turns a copy into one instruction.
  void withSize(auto copy) const {
    switch (site.bytes) {
    case 1:
      return copy(std::integral_constant<size_t, 1>());
    case 2:
      return copy(std::integral_constant<size_t, 2>());
    case 4:
      return copy(std::integral_constant<size_t, 4>());
    default:
      return copy(std::integral_constant<size_t, 8>());
    }
  }

  void *checked(size_t element, uint64_t address) {
    if (!contains(recent, address, site.bytes)) [[unlikely]]
      locate(element, address);
    return std::bit_cast<void *>(address);
  }

  void locate(size_t element, uint64_t address) {
    recent = frame.memory.findTensor(address, site.bytes);
    if (recent.end == 0 && site.targets.unknown)
      recent = writes && !frame.launch.pointees.empty()
                   ? AddressSpace(frame.launch.pointees).findTensor(address, site.bytes)
                   : frame.memory.findMapping(address, site.bytes, writes);
    if (recent.end == 0)
      throw KernelError(llvm::formatv("out-of-bounds {0}{1}, in program {2}: {3}", site.kind,
                                      atElement(element, site.shape), frame.programName(),
                                      describe(address)),
                        site.where);
    if (!site.targets.unknown && !frame.launch.footprints.empty())
      checkFootprint(address);
  }

  void checkFootprint(uint64_t address) {
    for (const unsigned parameter : site.targets.parameters) {
      const Footprint &footprint = frame.launch.footprints[parameter];
      const MemoryRange expected = writes ? footprint.written : footprint.read;
      if (contains(expected, address, site.bytes)) {
        recent = {std::max(recent.begin, expected.begin), std::min(recent.end, expected.end)};
        return;
      }
    }
    throw CompilerBug(llvm::formatv("a {0} at line {1} is beyond the kernel's reach: {2}",
                                    site.kind, site.where.empty() ? 0 : site.where[0].line,
                                    describe(address)));
  }

  /// Places a bad address relative to the tensor that the pointer came from.
  std::string describe(uint64_t address) const {
    if (site.targets.unknown || site.targetNames.size() != 1)
      return llvm::formatv("address {0:x} is in no tensor", address);
    unsigned parameter = *site.targets.parameters.begin();
    auto offsetOf = [&](uint64_t to) {
      return llvm::divideFloorSigned(static_cast<int64_t>(to - frame.launch.parameters[parameter]),
                                     int64_t{site.bytes});
    };
    std::string offset =
        llvm::formatv("offset {0} from {1}", offsetOf(address), site.targetNames[0]);
    MemoryRange storage =
        parameter < frame.launch.storage.size() ? frame.launch.storage[parameter] : MemoryRange();
    if (storage.begin == storage.end)
      return offset + ", which has no elements";
    return llvm::formatv("{0}, whose storage holds offsets {1} to {2}", offset,
                         offsetOf(storage.begin), offsetOf(storage.end) - 1);
  }

  Frame &frame;
  const Site &site;
  bool writes;
  races::Detector *races;
  MemoryRange recent;
};

/// The operands of a `tile.read` or `tile.write`.
struct Box {
  template <typename BoxOp>
  Box(BoxOp op, Planner &planner)
      : base(planner[op.getBase()]), offsets(planner[op.getOffsets()]),
        extents(planner[op.getExtents()]), strides(planner[op.getStrides()]),
        checked(op.getChecked()), isPromisedAligned(op.getAligned()) {}

  /// Calls `visit` with the number and the address of each element that is in bounds.
  void forEach(Frame &frame, const Site &site, auto visit) const {
    // On a GPU this is a fault, so a kernel that is tested here must not get away with it.
    int64_t start = Integer(32).asSigned(frame[offsets.back()][0]);
    if (isPromisedAligned && start * site.bytes % 16 != 0)
      throw KernelError(llvm::formatv("a descriptor's last offset must be a multiple of 16 bytes, "
                                      "which is {0} elements, but is {1} in program {2}",
                                      16 / site.bytes, start, frame.programName()),
                        site.where);
    forEach(frame, site, visit, 0, 0, frame[base][0]);
  }

  void forEach(Frame &frame, const Site &site, auto &visit, size_t axis, size_t outer,
               uint64_t address) const {
    int64_t offset = Integer(32).asSigned(frame[offsets[axis]][0]);
    auto extent = static_cast<int64_t>(frame[extents[axis]][0]);
    uint64_t byteStride = frame[strides[axis]][0] * site.bytes;
    for (int64_t i = 0; i < site.shape[axis]; ++i) {
      if (checked[axis] && (offset + i < 0 || offset + i >= extent))
        continue;
      size_t element = outer * site.shape[axis] + i;
      if (axis + 1 == offsets.size())
        visit(element, address + (offset + i) * byteStride);
      else
        forEach(frame, site, visit, axis + 1, element, address + (offset + i) * byteStride);
    }
  }

  Slot base;
  std::vector<Slot> offsets;
  std::vector<Slot> extents;
  std::vector<Slot> strides;
  SmallVector<bool> checked;
  bool isPromisedAligned;
};

} // namespace

/// Calls `visit` with the number and the address of each element whose mask is true or absent.
static void forEachActive(Frame &frame, Slot pointers, Slot mask, auto visit) {
  std::span<uint64_t> addresses = frame[pointers], active = frame[mask];
  for (size_t element = 0; element < addresses.size(); ++element)
    if (active.empty() || active[element])
      visit(element, addresses[element]);
}

static Step planLoad(tile::LoadOp op, Planner &planner) {
  return [site = Site(op, planner, "load", op.getPointers(), op.getType()),
          pointers = planner[op.getPointers()], mask = planner[op.getMask()],
          other = planner[op.getOther()], result = planner[op.getResult()]](Frame &frame) {
    std::span<uint64_t> out = frame[result];
    if (other.size != 0)
      llvm::copy(frame[other], out.begin());
    else
      llvm::fill(out, 0);
    Port port(frame, site, false);
    forEachActive(frame, pointers, mask, [&](size_t i, uint64_t at) { out[i] = port.read(i, at); });
  };
}

static Step planStore(tile::StoreOp op, Planner &planner) {
  return [site = Site(op, planner, "store", op.getPointers(), op.getValue().getType()),
          pointers = planner[op.getPointers()], mask = planner[op.getMask()],
          value = planner[op.getValue()]](Frame &frame) {
    Port port(frame, site, true);
    std::span<uint64_t> in = frame[value];
    forEachActive(frame, pointers, mask, [&](size_t i, uint64_t at) { port.write(i, at, in[i]); });
  };
}

using Update = std::function<uint64_t(uint64_t old, uint64_t operand)>;

/// The minimum and the maximum are those of IEEE 754's total order.
static Update floatUpdate(tile::AtomicKind kind, Float type, unsigned width) {
  using enum tile::AtomicKind;
  require(kind == Add || kind == Max || kind == Min, "this atomic is defined for floats");
  const auto rank = [sign = uint64_t{1} << (width - 1)](uint64_t bits) {
    return bits & sign ? ~bits & (sign - 1) : bits | sign;
  };
  return [=](uint64_t old, uint64_t operand) {
    if (kind == Add)
      return type.encode(type.decode(old) + type.decode(operand));
    return (rank(operand) > rank(old)) == (kind == Max) ? operand : old;
  };
}

static Update updateFor(tile::AtomicKind kind, Type values) {
  using enum tile::AtomicKind;
  if (kind != Exchange && isa<FloatType>(getElementTypeOrSelf(values)))
    return floatUpdate(kind, Float(values), tile::elementBits(values));
  return [kind, type = Integer(values)](uint64_t a, uint64_t b) -> uint64_t {
    switch (kind) {
    case Add:
      return a + b;
    case And:
      return a & b;
    case Or:
      return a | b;
    case Xor:
      return a ^ b;
    case Max:
      return std::max(type.asSigned(a), type.asSigned(b));
    case Min:
      return std::min(type.asSigned(a), type.asSigned(b));
    case UMax:
      return std::max(a, b);
    case UMin:
      return std::min(a, b);
    case Exchange:
      break;
    }
    return b;
  };
}

static Step planAtomic(tile::AtomicOp op, Planner &planner) {
  return [site = Site(op, planner, "atomic", op.getPointers(), op.getType()),
          pointers = planner[op.getPointers()], mask = planner[op.getMask()],
          value = planner[op.getValue()], result = planner[op.getResult()],
          update = updateFor(op.getKind(), op.getType())](Frame &frame) {
    std::span<uint64_t> in = frame[value], old = frame[result];
    llvm::fill(old, 0);
    Port port(frame, site, true);
    forEachActive(frame, pointers, mask, [&](size_t i, uint64_t at) {
      old[i] = port.update(i, at, [&](uint64_t bits) { return update(bits, in[i]); });
    });
  };
}

static Step planCompareExchange(tile::CompareExchangeOp op, Planner &planner) {
  return [site = Site(op, planner, "atomic", op.getPointers(), op.getType()),
          pointers = planner[op.getPointers()], expected = planner[op.getExpected()],
          value = planner[op.getValue()], result = planner[op.getResult()]](Frame &frame) {
    std::span<uint64_t> old = frame[result];
    Port port(frame, site, true);
    forEachActive(frame, pointers, Slot(), [&](size_t i, uint64_t at) {
      old[i] = port.update(i, at, [&](uint64_t bits) {
        return bits == frame[expected][i] ? frame[value][i] : bits;
      });
    });
  };
}

static Step planRead(tile::ReadOp op, Planner &planner) {
  uint64_t padding = op.getPadWithNaN() ? Float(op.getType()).encode(NAN) : 0;
  return [padding, site = Site(op, planner, "load", op.getBase(), op.getType()),
          box = Box(op, planner), result = planner[op.getResult()]](Frame &frame) {
    std::span<uint64_t> out = frame[result];
    llvm::fill(out, padding);
    Port port(frame, site, false);
    box.forEach(frame, site, [&](size_t i, uint64_t at) { out[i] = port.read(i, at); });
  };
}

static Step planWrite(tile::WriteOp op, Planner &planner) {
  return [site = Site(op, planner, "store", op.getBase(), op.getValue().getType()),
          box = Box(op, planner), value = planner[op.getValue()]](Frame &frame) {
    std::span<uint64_t> in = frame[value];
    Port port(frame, site, true);
    box.forEach(frame, site, [&](size_t i, uint64_t at) { port.write(i, at, in[i]); });
  };
}

Step planMemory(Operation *op, Planner &planner) {
  return TypeSwitch<Operation *, Step>(op)
      .Case([&](tile::LoadOp load) { return planLoad(load, planner); })
      .Case([&](tile::StoreOp store) { return planStore(store, planner); })
      .Case([&](tile::AtomicOp atomic) { return planAtomic(atomic, planner); })
      .Case([&](tile::CompareExchangeOp swap) { return planCompareExchange(swap, planner); })
      .Case([&](tile::ReadOp read) { return planRead(read, planner); })
      .Case([&](tile::WriteOp write) { return planWrite(write, planner); })
      .Default(Step());
}

} // namespace despina::eval
