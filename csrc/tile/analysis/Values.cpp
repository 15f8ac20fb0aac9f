#include "tile/analysis/Values.h"

using namespace mlir;

namespace despina::tile {

unsigned pointeeBytes(Value pointers) {
  return elementBytes(cast<PointerType>(getElementTypeOrSelf(pointers)).getPointee());
}

static Value withoutSplat(Value value) {
  auto splat = value.getDefiningOp<SplatOp>();
  return splat ? splat.getSource() : value;
}

std::optional<int64_t> constantInteger(Value value) {
  APInt constant;
  if (!matchPattern(withoutSplat(value), m_ConstantInt(&constant)))
    return std::nullopt;
  return constant.getSExtValue();
}

bool isAllZeroBits(Value value) {
  return constantInteger(value) == 0 || matchPattern(withoutSplat(value), m_PosZeroFloat());
}

std::optional<unsigned> sameAxis(ArrayRef<int64_t> from, unsigned axis, ArrayRef<int64_t> to) {
  for (unsigned candidate = 0; candidate < to.size(); ++candidate)
    if (to[candidate] == from[axis] &&
        llvm::product_of(to.drop_front(candidate)) == llvm::product_of(from.drop_front(axis)))
      return candidate;
  return std::nullopt;
}

std::optional<unsigned> parameterNumber(Value value) {
  auto argument = dyn_cast<BlockArgument>(value);
  if (!argument || !isa<func::FuncOp>(argument.getOwner()->getParentOp()))
    return std::nullopt;
  return argument.getArgNumber();
}

scf::ForOp loopIndexedBy(Value value) {
  // Despite its name, this finds the loop of a carried value too.
  scf::ForOp loop = scf::getForInductionVarOwner(value);
  return loop && loop.getInductionVar() == value ? loop : nullptr;
}

Value integerConstant(ImplicitLocOpBuilder &builder, int64_t value, unsigned bits) {
  return arith::ConstantIntOp::create(builder, llvm::SignExtend64(value, bits), bits);
}

Value resize(ImplicitLocOpBuilder &builder, Value value, unsigned bits) {
  unsigned from = elementBits(value.getType());
  if (from == bits)
    return value;
  if (from < bits)
    return arith::ExtSIOp::create(builder, builder.getIntegerType(bits), value);
  return arith::TruncIOp::create(builder, builder.getIntegerType(bits), value);
}

std::optional<Recurrence> recurrenceOf(Value carried) {
  auto argument = dyn_cast<BlockArgument>(carried);
  auto loop = argument ? dyn_cast<scf::ForOp>(argument.getOwner()->getParentOp()) : nullptr;
  if (!loop || carried == loop.getInductionVar())
    return std::nullopt;

  Recurrence recurrence{loop, loop.getTiedLoopInit(argument)->get(), {}};
  for (Value next = loop.getTiedLoopYieldedValue(argument)->get(); next != carried;) {
    Operation *op = next.getDefiningOp();
    if (auto hint = dyn_cast_if_present<HintOp>(op)) {
      next = hint.getSource();
      continue;
    }
    if (!isa_and_nonnull<arith::AddIOp, arith::SubIOp, OffsetOp>(op))
      return std::nullopt;
    Value amount = op->getOperand(1);
    next = op->getOperand(0);
    if (isa<arith::AddIOp>(op) && !loop.isDefinedOutsideOfLoop(amount))
      std::swap(amount, next);
    if (!loop.isDefinedOutsideOfLoop(amount))
      return std::nullopt;
    recurrence.increments.push_back({amount, isa<arith::SubIOp>(op)});
  }
  return recurrence;
}

} // namespace despina::tile
