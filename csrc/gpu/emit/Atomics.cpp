// Atomics. One owner updates each element, and then tells the threads that hold copies of it.
#include "gpu/emit/Accesses.h"
#include "gpu/emit/Padding.h"
#include "gpu/emit/TileOps.h"
#include "gpu/ir/Attributes.h"

using namespace llvm;

namespace despina::gpu {

using tile::AtomicKind;

/// Replaces an element of 8 or 16 bits by `update` of it, for want of an instruction that does.
/// Returns the old value, or zero where not enabled.
static Value *updateByExchange(Emitter &emitter, Value *pointer, Type *type, Value *enabled,
                               ptx::Synchronization synchronization,
                               function_ref<Value *(Value *)> update) {
  IRBuilder<> &ir = emitter.ir;
  Type *bits = ir.getIntNTy(type->getScalarSizeInBits());
  Type *cell = ir.getInt16Ty();
  Value *address = ir.CreatePtrToInt(pointer, ir.getInt64Ty());
  Value *shift = ir.CreateShl(ir.CreateAnd(ir.CreateTrunc(address, cell), 1), 3);
  pointer = ir.CreateIntToPtr(ir.CreateAnd(address, ~uint64_t{1}), pointer->getType());

  BasicBlock *before = ir.GetInsertBlock();
  BasicBlock *attempt = emitter.newBlock("attempt");
  BasicBlock *done = emitter.newBlock("updated");
  ir.CreateCondBr(enabled, attempt, done);

  ir.SetInsertPoint(attempt);
  PHINode *guess = ir.CreatePHI(cell, 2);
  Value *oldBits = ir.CreateTrunc(ir.CreateLShr(guess, shift), bits);
  Value *old = ir.CreateBitCast(oldBits, type);
  Value *change = ir.CreateXor(oldBits, ir.CreateBitCast(update(old), bits));
  Value *wanted = ir.CreateXor(guess, ir.CreateShl(ir.CreateZExt(change, cell), shift));
  Value *found = ptx::compareExchange(ir, {pointer, 0, 2, nullptr}, guess, wanted, synchronization);
  guess->addIncoming(ir.getInt16(0), before);
  guess->addIncoming(found, attempt);
  ir.CreateCondBr(ir.CreateICmpEQ(found, guess), done, attempt);

  ir.SetInsertPoint(done);
  PHINode *result = ir.CreatePHI(type, 2);
  result->addIncoming(Constant::getNullValue(type), before);
  result->addIncoming(old, attempt);
  return result;
}

/// The greater or the lesser of two floats in IEEE 754's total order, as `updateNatively` has it.
static Value *extreme(IRBuilder<> &ir, CmpInst::Predicate beats, Value *old, Value *operand) {
  const unsigned width = old->getType()->getScalarSizeInBits();
  auto rank = [&](Value *number) {
    Value *bits = ir.CreateBitCast(number, ir.getIntNTy(width));
    return ir.CreateXor(bits, ir.CreateLShr(ir.CreateAShr(bits, width - 1), 1));
  };
  return ir.CreateSelect(ir.CreateICmp(beats, rank(operand), rank(old)), operand, old);
}

static Value *combine(IRBuilder<> &ir, AtomicKind kind, Value *old, Value *operand) {
  bool isFloat = old->getType()->isFloatingPointTy();
  switch (kind) {
  case AtomicKind::Add:
    return isFloat ? ir.CreateFAdd(old, operand) : ir.CreateAdd(old, operand);
  case AtomicKind::And:
    return ir.CreateAnd(old, operand);
  case AtomicKind::Or:
    return ir.CreateOr(old, operand);
  case AtomicKind::Xor:
    return ir.CreateXor(old, operand);
  case AtomicKind::Max:
    return isFloat ? extreme(ir, CmpInst::ICMP_SGT, old, operand)
                   : ir.CreateBinaryIntrinsic(Intrinsic::smax, old, operand);
  case AtomicKind::Min:
    return isFloat ? extreme(ir, CmpInst::ICMP_SLT, old, operand)
                   : ir.CreateBinaryIntrinsic(Intrinsic::smin, old, operand);
  case AtomicKind::UMax:
    return ir.CreateBinaryIntrinsic(Intrinsic::umax, old, operand);
  case AtomicKind::UMin:
    return ir.CreateBinaryIntrinsic(Intrinsic::umin, old, operand);
  case AtomicKind::Exchange:
    break;
  }
  return operand;
}

/// The most that one instruction can update, or 0 if there is no such instruction.
static unsigned nativeBytes(AtomicKind kind, Type *type, const Target &target) {
  unsigned bytes = type->isPointerTy() ? 8 : type->getScalarSizeInBits() / 8;
  if (kind != AtomicKind::Add || !type->isFloatingPointTy() || bytes == 8)
    return bytes >= 4 ? bytes : 0;
  if (target.hasSm90Instructions())
    return VectorBytes;
  return type->isBFloatTy() ? 0 : 4;
}

static Registers updateNatively(Emitter &emitter, tile::AtomicOp op, ptx::Access access,
                                const Registers &values, ptx::Synchronization synchronization) {
  IRBuilder<> &ir = emitter.ir;
  Type *type = values.front()->getType();
  ptx::Words operands = toWords(emitter, values);
  if (access.bytes == 2)
    operands[0] = ir.CreateTrunc(operands[0], ir.getInt16Ty());
  ptx::Words old;
  if (!op.use_empty())
    old.assign(operands.size(), Constant::getNullValue(operands[0]->getType()));
  auto issue = [&](AtomicKind kind, Value *condition) {
    ptx::Access guarded = access;
    guarded.enabled = emitter.both(access.enabled, condition);
    ptx::Words words = ptx::atomic(ir, guarded, kind, type, operands, old, synchronization);
    if (!old.empty())
      old = std::move(words);
  };

  AtomicKind kind = op.getKind();
  if (type->isFloatingPointTy() && (kind == AtomicKind::Max || kind == AtomicKind::Min)) {
    // Floats order as signed integers against a positive one, and as unsigned integers, in
    // reverse, against a negative one.
    Value *isNegative = ir.CreateIsNeg(operands[0]);
    issue(kind, ir.CreateNot(isNegative));
    issue(kind == AtomicKind::Max ? AtomicKind::UMin : AtomicKind::UMax, isNegative);
  } else {
    issue(kind, nullptr);
  }

  if (old.empty())
    return values;
  if (access.bytes == 2)
    return {ir.CreateBitCast(old[0], type)};
  return fromWords(emitter, old, type, values.size());
}

/// A store works at every width, and on the host's memory, where an exchange may not.
static bool onlyStores(tile::AtomicOp op) {
  return op.getKind() == AtomicKind::Exchange && op.use_empty() &&
         is_contained({tile::Ordering::Relaxed, tile::Ordering::Release}, op.getOrdering());
}

/// Emits one fence for an atomic's instructions, if it may, and returns what each still needs.
/// `enables` has their conditions, of which a null one is always true.
static ptx::Synchronization releaseTogether(IRBuilder<> &ir, tile::AtomicOp op,
                                            ArrayRef<Value *> enables) {
  using enum tile::Ordering;
  if (!attribute::OneFence.of(op) || enables.size() < 2)
    return {op.getOrdering(), op.getScope()};
  ptx::releaseFence(ir, op.getScope(),
                    is_contained(enables, nullptr) ? nullptr : ir.CreateOr(enables));
  return {op.getOrdering() == AcqRel ? Acquire : Relaxed, op.getScope()};
}

void emit(Emitter &emitter, tile::AtomicOp op) {
  Type *type = emitter.typeOf(op.getType());
  unsigned native = nativeBytes(op.getKind(), type, emitter.options.target);
  Value *isOwner = emitter.isOwner(op.getValue());
  const Registers &values = emitter.get(op.getValue());
  Registers old = values;
  SmallVector<RegisterGroup> groups = vectorsOf(op, op.getValue(), native).groups;
  SmallVector<Value *> enables;
  for (const RegisterGroup &group : groups) {
    Value *enabled =
        emitter.both(isOwner, op.getMask() ? emitter.get(op.getMask())[group[0]] : nullptr);
    enables.push_back(emitter.both(enabled, holdsReal(emitter, op, group[0])));
  }
  ptx::Synchronization synchronization = releaseTogether(emitter.ir, op, enables);
  for (auto [group, enabled] : zip(groups, enables)) {
    Value *pointer = emitter.get(op.getPointers())[group[0]];
    if (onlyStores(op)) {
      ptx::store(emitter.ir, accessAt(pointer, tile::elementBytes(op.getType()), enabled),
                 toWords(emitter, pick(values, group)), {.synchronization = synchronization});
      continue;
    }
    if (native) {
      ptx::Access access =
          accessAt(pointer, group.size() * tile::elementBytes(op.getType()), enabled);
      place(old, group, updateNatively(emitter, op, access, pick(values, group), synchronization));
      continue;
    }
    old[group[0]] =
        updateByExchange(emitter, pointer, type, enabled, synchronization, [&](Value *found) {
          return combine(emitter.ir, op.getKind(), found, values[group[0]]);
        });
  }
  shareResult(emitter, op, std::move(old));
}

void emit(Emitter &emitter, tile::CompareExchangeOp op) {
  IRBuilder<> &ir = emitter.ir;
  Type *type = emitter.typeOf(op.getType());
  unsigned bytes = tile::elementBytes(op.getType());
  ptx::Synchronization synchronization{op.getOrdering(), op.getScope()};
  Value *isOwner = emitter.isOwner(op.getValue());
  Registers old;
  for (auto [index, pointer, expected, value] :
       enumerate(emitter.get(op.getPointers()), emitter.get(op.getExpected()),
                 emitter.get(op.getValue()))) {
    Value *enabled = emitter.both(isOwner, holdsReal(emitter, op, index));
    Value *expectedBits = ir.CreateBitOrPointerCast(expected, ir.getIntNTy(8 * bytes));
    Value *bits = ir.CreateBitOrPointerCast(value, ir.getIntNTy(8 * bytes));
    auto exchange = [&](Value *found) {
      return ir.CreateSelect(ir.CreateICmpEQ(found, expectedBits), bits, found);
    };
    Value *found =
        bytes == 1 ? updateByExchange(emitter, pointer, type, enabled, synchronization, exchange)
                   : ptx::compareExchange(ir, accessAt(pointer, bytes, enabled), expectedBits, bits,
                                          synchronization);
    old.push_back(ir.CreateBitOrPointerCast(found, type));
  }
  shareResult(emitter, op, std::move(old));
}

} // namespace despina::gpu
