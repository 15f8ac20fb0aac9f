// CheckBounds: mask off, and record, the elements of an access that are outside their tensor.
//
//   load %p mask %m  ==>  %inside = address(%p) - %begin <u %bytes
//                         atomic UMin %record, (program, offset) mask %m & !%inside
//                         load %p mask %m & %inside
//
// The kernel carries on, so a GPU keeps its context and nothing waits for the host.
#include "tile/analysis/Effects.h"
#include "tile/analysis/FactAnalysis.h"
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

/// Bounds that are multiples of this cut no vector in two.
constexpr int64_t VectorBytes = 16;

Value maskOf(Operation *access) {
  return TypeSwitch<Operation *, Value>(access)
      .Case<LoadOp, StoreOp, AtomicOp>([](auto op) { return op.getMask(); })
      .Default(Value());
}

/// Per axis, the length of the runs that lie in one aligned vector and have one mask value.
SmallVector<int64_t> vectorsOf(Operation *access, const FactAnalysis &analysis) {
  Value pointers = access->getOperand(0), mask = maskOf(access);
  const Shape shape = shapeOf(pointers.getType());
  const Facts facts = analysis.of(pointers);
  const int64_t bytes = pointeeBytes(pointers);
  SmallVector<int64_t> runs(shape.size(), 1);
  for (unsigned axis = 0; axis < shape.size(); ++axis) {
    int64_t run = std::min(facts.contiguity(shape, axis, bytes), VectorBytes / bytes);
    if (mask)
      run = std::min(run, analysis.of(mask).constancy(shape, axis));
    while (run > 1 &&
           (shape[axis] % run != 0 || facts.divisibility(shape, axis, run) < run * bytes))
      run /= 2;
    runs[axis] = run;
  }
  return runs;
}

class AccessChecker {
public:
  AccessChecker(Operation *access, SmallVector<const Bounds *> allowed, bool areBoundsAligned)
      : builder(access->getLoc(), access), access(access), pointers(access->getOperand(0)),
        allowed(std::move(allowed)), areBoundsAligned(areBoundsAligned) {}

  /// Looks only at the first element of each of the `runs`, since a record takes many registers.
  void recordOverruns(Value records, size_t index, Value origin, ArrayRef<int64_t> runs) {
    Value addresses = addressOf(firstOfEach(pointers, runs)), mask = maskOf(access);
    Value ones = spreadLike(builder, addresses, integerConstant(builder, -1, 1));
    Value outside = arith::XOrIOp::create(builder, areInside(addresses), ones);
    outside = both(mask ? firstOfEach(mask, runs) : mask, outside);
    record(builder, records, index, AtomicKind::UMin, describe(addresses, origin), outside);
  }

  void skipOverruns(Value records) {
    Value inside = areInside(addressOf(pointers));
    TypeSwitch<Operation *>(access)
        .Case<LoadOp, StoreOp, AtomicOp>(
            [&](auto op) { op.getMaskMutable().assign(both(op.getMask(), inside)); })
        .Case([&](CompareExchangeOp swap) { divert(swap, inside, records); });
  }

private:
  Value word(int64_t value) { return integerConstant(builder, value, 64); }
  Value both(Value optional, Value mask) {
    return optional ? arith::AndIOp::create(builder, optional, mask).getResult() : mask;
  }
  Value addressOf(Value pointer) {
    return PointerCastOp::create(builder, withElement(pointer.getType(), builder.getI64Type()),
                                 pointer);
  }

  Value firstOfEach(Value tile, ArrayRef<int64_t> runs) {
    if (llvm::all_of(runs, [](int64_t run) { return run == 1; }))
      return tile;
    SmallVector<int64_t> shape(shapeOf(tile.getType()));
    for (auto [extent, run] : llvm::zip_equal(shape, runs))
      extent /= run;
    return SliceOp::create(builder, RankedTensorType::get(shape, getElementTypeOrSelf(tile)), tile,
                           builder.getDenseI64ArrayAttr(SmallVector<int64_t>(shape.size(), 0)),
                           builder.getDenseI64ArrayAttr(runs));
  }

  Value areInside(Value addresses) {
    Value inside;
    for (const Bounds *bounds : allowed) {
      Value distance =
          arith::SubIOp::create(builder, addresses, spreadLike(builder, addresses, bounds->begin));
      Value fits = fitsIn(distance, bounds->bytes);
      for (auto [period, bytes] : bounds->levels) {
        distance = arith::RemUIOp::create(builder, distance, spreadLike(builder, distance, period));
        fits = both(fits, fitsIn(distance, bytes));
      }
      inside = inside ? arith::OrIOp::create(builder, inside, fits).getResult() : fits;
    }
    return inside;
  }

  Value fitsIn(Value distance, Value bytes) {
    if (!areBoundsAligned) {
      bytes = arith::SubIOp::create(builder, bytes, word(pointeeBytes(pointers) - 1));
      bytes = arith::MaxSIOp::create(builder, bytes, word(0));
    }
    return arith::CmpIOp::create(builder, arith::CmpIPredicate::ult, distance,
                                 spreadLike(builder, distance, bytes));
  }

  /// It has no mask, so it goes to the spare word, and leaves that as it is.
  void divert(CompareExchangeOp swap, Value inside, Value records) {
    Value spare = PointerCastOp::create(builder, getElementTypeOrSelf(pointers), records);
    spare = spreadLike(builder, pointers, spare);
    swap.getPointersMutable().assign(
        arith::SelectOp::create(builder, inside, pointers, spare).getResult());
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

  Value describe(Value addresses, Value origin) {
    auto spread = [&](Value scalar) { return spreadLike(builder, addresses, scalar); };
    // One less than the largest, so that no record has all its bits set.
    Value program =
        arith::MinUIOp::create(builder, programNumber(), word((1 << (64 - OverrunOffsetBits)) - 2));
    program = arith::ShLIOp::create(builder, program, word(OverrunOffsetBits));
    Value offset = arith::SubIOp::create(builder, addresses, spread(addressOf(origin)));
    offset =
        arith::AndIOp::create(builder, offset, spread(word((int64_t{1} << OverrunOffsetBits) - 1)));
    return arith::OrIOp::create(builder, offset, spread(program));
  }

  ImplicitLocOpBuilder builder;
  Operation *access;
  Value pointers;
  SmallVector<const Bounds *> allowed;
  bool areBoundsAligned;
};

/// `i % n` is contiguous only if `i` is not negative. If it is, a run's first element may not stand
/// for the others, so an overrun may go unrecorded. It is masked off all the same.
void recordIfNegative(Value integers, Value records, size_t index) {
  ImplicitLocOpBuilder builder(integers.getLoc(), integers.getContext());
  builder.setInsertionPointAfterValue(integers);
  auto zeros = [&](unsigned bits) {
    return spreadLike(builder, integers, integerConstant(builder, 0, bits));
  };
  Value isNegative = arith::CmpIOp::create(builder, arith::CmpIPredicate::slt, integers,
                                           zeros(elementBits(integers.getType())));
  record(builder, records, index, AtomicKind::UMin, zeros(64), isNegative);
}

} // namespace

std::vector<CheckedAccess> checkBounds(Module &module, const std::map<unsigned, unsigned> &levels,
                                       const std::set<unsigned> &suspects, bool areAligned) {
  func::FuncOp kernel = module.kernel();
  attachHints(kernel);
  expandBoxes(kernel);
  const FactAnalysis proven(kernel), hoped(kernel, [](Value) { return true; });
  bool needsHopes = false;
  SmallVector<SmallVector<int64_t>> runs;
  SmallVector<Operation *> accesses;
  std::vector<CheckedAccess> checked;
  TargetFinder finder;
  for (Operation *access : accessesOf(kernel)) {
    const auto [parameters, isUnknown] = finder.of(access->getOperand(0));
    if (isUnknown || llvm::none_of(parameters, [&](unsigned p) { return suspects.contains(p); }) ||
        !llvm::all_of(parameters, [&](unsigned p) { return levels.contains(p); }))
      continue;
    accesses.push_back(access);
    runs.push_back(areAligned ? vectorsOf(access, hoped) : SmallVector<int64_t>());
    needsHopes |= areAligned && runs.back() != vectorsOf(access, proven);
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
                          entry.getDenseI64ArrayAttr(areAligned ? VectorBytes : 1), nullptr,
                          nullptr);
  };
  std::map<unsigned, Bounds> bounds;
  for (auto [parameter, count] : levels) {
    bounds[parameter] = {addInteger(), addInteger()};
    for (unsigned level = 0; level < count; ++level)
      bounds[parameter].levels.push_back({addInteger(), addInteger()});
  }

  for (auto [index, access] : llvm::enumerate(accesses)) {
    const std::vector<unsigned> &parameters = checked[index].parameters;
    SmallVector<const Bounds *> allowed;
    for (const unsigned parameter : parameters)
      allowed.push_back(&bounds[parameter]);
    AccessChecker checker(access, allowed, areAligned);
    checker.recordOverruns(records, 1 + index, kernel.getArgument(parameters.front()), runs[index]);
    checker.skipOverruns(records);
  }
  if (needsHopes)
    for (Value assumed : hoped.assumptions())
      recordIfNegative(assumed, records, 1 + accesses.size());
  return checked;
}

} // namespace despina::tile
