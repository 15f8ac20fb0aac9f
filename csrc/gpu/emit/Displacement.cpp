#include "gpu/emit/Displacement.h"

#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/Module.h>

using namespace llvm;

namespace despina::gpu {

static bool isStep(Instruction *step, bool exact) {
  if (step->getOpcode() == Instruction::Add)
    return !exact || step->hasNoSignedWrap();
  if (step->getOpcode() == Instruction::Or)
    return cast<PossiblyDisjointInst>(step)->isDisjoint();
  auto *offset = dyn_cast<GetElementPtrInst>(step);
  return offset && offset->getSourceElementType()->isIntegerTy(8);
}

Displacement Displacement::of(Value *value, bool exact) {
  if (auto *constant = dyn_cast<ConstantInt>(value))
    return {nullptr, constant->getSExtValue()};
  uint64_t delta = 0;
  while (auto *step = dyn_cast<Instruction>(value)) {
    if (!isStep(step, exact) || !isa<ConstantInt>(step->getOperand(1)))
      break;
    delta += cast<ConstantInt>(step->getOperand(1))->getSExtValue();
    value = step->getOperand(0);
  }
  return {value, static_cast<int64_t>(delta)};
}

Value *displace(IRBuilder<> &ir, Value *value, int64_t delta, bool exact) {
  if (delta == 0)
    return value;
  if (value->getType()->isPointerTy())
    return ir.CreatePtrAdd(value, ir.getInt64(delta));
  unsigned bits = value->getType()->getIntegerBitWidth();
  return ir.CreateAdd(value, ir.getInt(APInt(64, delta).trunc(bits)), "", /*HasNUW=*/false,
                      /*HasNSW=*/exact && isIntN(bits, delta));
}

/// Known bits often prove it: in `1024 * program + 4 * thread`, adding 512 only sets a bit.
bool DisplacedResults::cannotWrap(First &first, int64_t distance) {
  Type *type = first.value->getType();
  if (exact || !type->isIntegerTy() || type->isIntegerTy(64))
    return exact;
  if (!first.known)
    first.known = computeKnownBits(first.value, ir.GetInsertBlock()->getDataLayout());
  APInt extreme =
      distance > 0 ? first.known->getSignedMaxValue() : first.known->getSignedMinValue();
  return isInt<32>(distance) && isIntN(extreme.getBitWidth(), extreme.getSExtValue() + distance);
}

Value *DisplacedResults::get(Value *lhs, Value *rhs, uint64_t delta,
                             function_ref<Value *()> compute) {
  First &first = firsts[{lhs, rhs}];
  if (!first.value)
    first = {compute(), delta};
  auto distance = static_cast<int64_t>(delta - first.delta);
  return distance ? displace(ir, first.value, distance, cannotWrap(first, distance)) : first.value;
}

} // namespace despina::gpu
