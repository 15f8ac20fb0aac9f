// CheckBounds: mask off, and record, the elements of an access that are outside their tensor.
//
//   load %p mask %m  ==>  %inside = address(%p) - %begin <u %bytes
//                         atomic UMin %record, (program, offset) mask %m & !%inside
//                         load %p mask %m & %inside
//
// The kernel carries on, so a GPU keeps its context and nothing waits for the host.
#include "tile/analysis/Effects.h"
#include "tile/analysis/Values.h"
#include "tile/instrument/Instrument.h"
#include "tile/instrument/Probes.h"
#include "tile/passes/Passes.h"

using namespace mlir;

namespace despina::tile {

namespace {

struct Bounds {
  Value begin, bytes;
  /// Each period, and the bytes at its start that are in bounds.
  SmallVector<std::pair<Value, Value>> levels;
};

class AccessChecker {
public:
  AccessChecker(Operation *access, bool areBoundsAligned)
      : areBoundsAligned(areBoundsAligned), builder(access->getLoc(), access), access(access),
        pointers(access->getOperand(0)), addresses(addressOf(pointers)) {}

  void allow(const Bounds &bounds) {
    Value distance = arith::SubIOp::create(builder, addresses, spread(bounds.begin));
    Value fits = fitsIn(distance, bounds.bytes);
    for (auto [period, bytes] : bounds.levels) {
      distance = arith::RemUIOp::create(builder, distance, spread(period));
      fits = both(fits, fitsIn(distance, bytes));
    }
    inside = inside ? arith::OrIOp::create(builder, inside, fits).getResult() : fits;
  }

  void enforce(Value records, size_t index, Value origin) {
    Value outside = arith::XOrIOp::create(builder, inside, spread(integerConstant(builder, -1, 1)));
    auto restrict = [&](auto op) {
      outside = both(op.getMask(), outside);
      op.getMaskMutable().assign(both(op.getMask(), inside));
    };
    TypeSwitch<Operation *>(access).Case<LoadOp, StoreOp, AtomicOp>(restrict).Case(
        [&](CompareExchangeOp swap) { divert(swap, records); });
    record(builder, records, index, AtomicKind::UMin, describe(origin), outside);
  }

private:
  Value word(int64_t value) { return integerConstant(builder, value, 64); }
  Value spread(Value scalar) { return spreadLike(builder, pointers, scalar); }
  Value both(Value optional, Value mask) {
    return optional ? arith::AndIOp::create(builder, optional, mask).getResult() : mask;
  }
  Value addressOf(Value pointer) {
    return PointerCastOp::create(builder, withElement(pointer.getType(), builder.getI64Type()),
                                 pointer);
  }

  Value fitsIn(Value distance, Value bytes) {
    // An element lies across no aligned boundary.
    if (!areBoundsAligned) {
      bytes = arith::SubIOp::create(builder, bytes, word(pointeeBytes(pointers) - 1));
      bytes = arith::MaxSIOp::create(builder, bytes, word(0));
    }
    return arith::CmpIOp::create(builder, arith::CmpIPredicate::ult, distance, spread(bytes));
  }

  /// It has no mask, so it goes to the spare word, and leaves that as it is.
  void divert(CompareExchangeOp swap, Value records) {
    Value spare = PointerCastOp::create(builder, getElementTypeOrSelf(pointers), records);
    swap.getPointersMutable().assign(
        arith::SelectOp::create(builder, inside, pointers, spread(spare)).getResult());
    swap.getValueMutable().assign(
        arith::SelectOp::create(builder, inside, swap.getValue(), swap.getExpected()).getResult());
  }

  Value programNumber() {
    Value number = word(0);
    for (const uint32_t axis : {2, 1, 0}) {
      Value extent =
          resize(builder, NumProgramsOp::create(builder, builder.getI32Type(), axis), 64);
      Value id = resize(builder, ProgramIdOp::create(builder, builder.getI32Type(), axis), 64);
      number = arith::AddIOp::create(builder, arith::MulIOp::create(builder, number, extent), id);
    }
    return number;
  }

  Value describe(Value origin) {
    // One less than the largest, so that no record has all its bits set.
    Value program =
        arith::MinUIOp::create(builder, programNumber(), word((1 << (64 - OverrunOffsetBits)) - 2));
    program = arith::ShLIOp::create(builder, program, word(OverrunOffsetBits));
    Value offset = arith::SubIOp::create(builder, addresses, spread(addressOf(origin)));
    offset =
        arith::AndIOp::create(builder, offset, spread(word((int64_t{1} << OverrunOffsetBits) - 1)));
    return arith::OrIOp::create(builder, offset, spread(program));
  }

  bool areBoundsAligned;
  ImplicitLocOpBuilder builder;
  Operation *access;
  Value pointers, addresses, inside;
};

} // namespace

std::vector<CheckedAccess> checkBounds(Module &module, const std::map<unsigned, unsigned> &levels,
                                       const std::set<unsigned> &suspects, bool areAligned) {
  func::FuncOp kernel = module.kernel();
  expandBoxes(kernel);
  SmallVector<Operation *> accesses;
  std::vector<CheckedAccess> checked;
  TargetFinder finder;
  for (Operation *access : accessesOf(kernel)) {
    const auto [parameters, isUnknown] = finder.of(access->getOperand(0));
    if (isUnknown || llvm::none_of(parameters, [&](unsigned p) { return suspects.contains(p); }) ||
        !llvm::all_of(parameters, [&](unsigned p) { return levels.contains(p); }))
      continue;
    accesses.push_back(access);
    checked.push_back({isa<LoadOp>(access)    ? "load"
                       : isa<StoreOp>(access) ? "store"
                                              : "atomic",
                       {parameters.begin(), parameters.end()},
                       pointeeBytes(access->getOperand(0)),
                       sourceStack(access->getLoc())});
  }

  Value records = addWords(kernel);
  ImplicitLocOpBuilder entry = ImplicitLocOpBuilder::atBlockBegin(kernel.getLoc(), &kernel.front());
  auto addInteger = [&]() -> Value {
    return HintOp::create(entry, addParameter(kernel, entry.getI64Type()),
                          entry.getDenseI64ArrayAttr(areAligned ? 16 : 1), nullptr, nullptr);
  };
  std::map<unsigned, Bounds> bounds;
  for (auto [parameter, count] : levels) {
    bounds[parameter] = {addInteger(), addInteger()};
    for (unsigned level = 0; level < count; ++level)
      bounds[parameter].levels.push_back({addInteger(), addInteger()});
  }

  for (auto [index, access] : llvm::enumerate(accesses)) {
    AccessChecker checker(access, areAligned);
    for (const unsigned parameter : checked[index].parameters)
      checker.allow(bounds[parameter]);
    checker.enforce(records, 1 + index, kernel.getArgument(checked[index].parameters.front()));
  }
  return checked;
}

} // namespace despina::tile
