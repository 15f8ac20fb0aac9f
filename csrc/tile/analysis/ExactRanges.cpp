#include "tile/analysis/ExactRanges.h"

#include "tile/analysis/Incoming.h"
#include "tile/analysis/Values.h"
#include "tile/passes/WidenAddresses.h"

using namespace mlir;
using llvm::ConstantRange;

namespace despina::tile {

static ConstantRange anySigned(unsigned bits) {
  return ConstantRange::getFull(bits).sextOrTrunc(64);
}

static ConstantRange anyUnsigned(unsigned bits) {
  return ConstantRange::getFull(bits).zextOrTrunc(64);
}

static ConstantRange between(const APInt &least, const APInt &greatest) {
  return ConstantRange::getNonEmpty(least, llvm::APIntOps::smax(least, greatest) + 1);
}

static ConstantRange upTo(int64_t greatest) { return between(APInt(64, 0), APInt(64, greatest)); }

static ConstantRange either(const ConstantRange &a, const ConstantRange &b) {
  return a.unionWith(b, ConstantRange::Signed);
}

unsigned integerBits(Value value) {
  auto type = dyn_cast<IntegerType>(getElementTypeOrSelf(value));
  return type ? type.getWidth() : 0;
}

Operation *plainCombinerOf(Operation *op) {
  if (!isa_and_nonnull<ReduceOp, ScanOp>(op) || op->getNumOperands() != 1)
    return nullptr;
  Block &body = op->getRegion(0).front();
  Operation *combiner = &body.front();
  bool isPlain = isa<arith::AddIOp, arith::MinSIOp, arith::MaxSIOp>(combiner) &&
                 llvm::equal(combiner->getOperands(), body.getArguments()) &&
                 combiner->getNextNode() == body.getTerminator() && !combiner->use_empty();
  return isPlain ? combiner : nullptr;
}

ExactRanges::ExactRanges(func::FuncOp kernel) { visit(kernel.front()); }

ConstantRange ExactRanges::of(Value value) const {
  auto found = ranges.find(value);
  return found == ranges.end() ? anySigned(64) : found->second;
}

bool ExactRanges::fitsInt32(Value value) const { return anySigned(32).contains(of(value)); }

void ExactRanges::visit(Block &block) {
  auto note = [&](ValueRange values) {
    for (Value value : values) {
      unsigned bits = integerBits(value);
      if (bits == 0)
        continue;
      ConstantRange range = derive(value), ofType = anySigned(bits);
      // A range is empty after a division by zero, whose result may be anything.
      if (range.isEmptySet() || !ofType.contains(range))
        range = bits < 32 ? ofType : either(range, ofType);
      ranges.try_emplace(value, range);
    }
  };
  note(block.getArguments());
  for (Operation &op : block) {
    for (Region &region : op.getRegions())
      for (Block &inner : region)
        visit(inner);
    note(op.getResults());
  }
}

ConstantRange ExactRanges::derive(Value value) const {
  ConstantRange any = anySigned(integerBits(value));
  if (std::optional<int64_t> known = constantInteger(value))
    return {APInt(64, *known, /*isSigned=*/true)};
  if (scf::ForOp loop = loopIndexedBy(value))
    return between(of(loop.getLowerBound()).getSignedMin(),
                   of(loop.getUpperBound()).ssub_sat(APInt(64, 1)).getSignedMax());
  if (SmallVector<Value> incoming = incomingValues(value); !incoming.empty())
    return either(of(incoming.front()), of(incoming.back()));
  Operation *op = value.getDefiningOp();
  if (!op)
    return any;

  auto at = [&](unsigned number) { return of(op->getOperand(number)); };
  auto asUnsigned = [&] {
    unsigned bits = integerBits(op->getOperand(0));
    if (at(0).isAllNonNegative())
      return at(0);
    return bits < 32 ? anyUnsigned(bits) : either(at(0), anyUnsigned(bits));
  };
  auto bothAreNatural = [&] { return at(0).isAllNonNegative() && at(1).isAllNonNegative(); };
  auto shiftIsDefined = [&] { return upTo(integerBits(value) - 1).contains(at(1)); };
  if (Operation *combiner = plainCombinerOf(op)) {
    int64_t count = cast<ShapedType>(op->getOperand(0).getType()).getNumElements();
    return isa<arith::AddIOp>(combiner) ? at(0).multiply(upTo(count)) : at(0);
  }
  return TypeSwitch<Operation *, ConstantRange>(op)
      .Case<SplatOp, ItemOp, BroadcastOp, ReshapeOp, PermuteOp, SliceOp, SplitOp, GatherOp,
            arith::ExtSIOp, arith::TruncIOp>([&](auto) { return at(0); })
      .Case([&](HintOp) { return op->hasAttr(UnsignedMark) ? either(at(0), asUnsigned()) : at(0); })
      .Case([&](arith::ExtUIOp) { return asUnsigned(); })
      .Case([&](IotaOp iota) { return upTo(iota.getType().getNumElements() - 1); })
      .Case([&](ProgramIdOp id) { return upTo(id.getAxis() ? UINT16_MAX - 1 : INT32_MAX - 1); })
      .Case([&](NumProgramsOp count) { return upTo(count.getAxis() ? UINT16_MAX : INT32_MAX); })
      .Case<JoinOp, arith::MinUIOp, arith::MaxUIOp>([&](auto) { return either(at(0), at(1)); })
      .Case([&](arith::SelectOp) { return either(at(1), at(2)); })
      .Case([&](arith::AddIOp) { return at(0).add(at(1)); })
      .Case([&](arith::SubIOp) { return at(0).sub(at(1)); })
      .Case([&](arith::MulIOp) { return at(0).multiply(at(1)); })
      .Case([&](arith::DivSIOp) { return at(0).sdiv(at(1)); })
      .Case([&](arith::RemSIOp) { return at(0).srem(at(1)); })
      .Case([&](arith::MinSIOp) { return at(0).smin(at(1)); })
      .Case([&](arith::MaxSIOp) { return at(0).smax(at(1)); })
      .Case([&](math::AbsIOp) { return at(0).abs(); })
      .Case([&](arith::AndIOp) { return at(0).binaryAnd(at(1)); })
      .Case([&](arith::OrIOp) { return at(0).binaryOr(at(1)); })
      .Case([&](arith::XOrIOp) { return at(0).binaryXor(at(1)); })
      .Case([&](arith::ShLIOp) {
        return shiftIsDefined() ? at(0).multiply(ConstantRange(APInt(64, 1)).shl(at(1)))
                                : anySigned(64);
      })
      .Case([&](arith::ShRSIOp) { return shiftIsDefined() ? at(0).ashr(at(1)) : anySigned(64); })
      .Case([&](arith::RemUIOp) {
        return at(1).isAllNonNegative() ? anySigned(64).urem(at(1)) : anySigned(64);
      })
      .Case<arith::DivUIOp, arith::ShRUIOp>([&](auto) {
        return bothAreNatural() ? between(APInt(64, 0), at(0).getSignedMax()) : anySigned(64);
      })
      .Default(any);
}

} // namespace despina::tile
