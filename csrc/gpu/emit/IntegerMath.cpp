// Integer and pointer arithmetic. Nothing here gives poison, whatever its operands.
#include "gpu/emit/Displacement.h"
#include "gpu/emit/Elementwise.h"
#include "gpu/emit/Packing.h"
#include "gpu/emit/ptx/Integers.h"

#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/IntrinsicsNVPTX.h>
#include <llvm/IR/PatternMatch.h>

using namespace llvm;
namespace arith = mlir::arith;

namespace despina::gpu {

using Opcode = Instruction::BinaryOps;

static std::optional<Opcode> opcodeOf(mlir::Operation *op) {
  return TypeSwitch<mlir::Operation *, std::optional<Opcode>>(op)
      .Case([](arith::AddIOp) { return Opcode::Add; })
      .Case([](arith::SubIOp) { return Opcode::Sub; })
      .Case([](arith::MulIOp) { return Opcode::Mul; })
      .Case([](arith::DivSIOp) { return Opcode::SDiv; })
      .Case([](arith::DivUIOp) { return Opcode::UDiv; })
      .Case([](arith::RemSIOp) { return Opcode::SRem; })
      .Case([](arith::RemUIOp) { return Opcode::URem; })
      .Case([](arith::AndIOp) { return Opcode::And; })
      .Case([](arith::OrIOp) { return Opcode::Or; })
      .Case([](arith::XOrIOp) { return Opcode::Xor; })
      .Case([](arith::ShLIOp) { return Opcode::Shl; })
      .Case([](arith::ShRSIOp) { return Opcode::AShr; })
      .Case([](arith::ShRUIOp) { return Opcode::LShr; })
      .Default(std::nullopt);
}

static Intrinsic::ID intrinsicOf(mlir::Operation *op) {
  return TypeSwitch<mlir::Operation *, Intrinsic::ID>(op)
      .Case([](arith::MinSIOp) { return Intrinsic::smin; })
      .Case([](arith::MaxSIOp) { return Intrinsic::smax; })
      .Case([](arith::MinUIOp) { return Intrinsic::umin; })
      .Case([](arith::MaxUIOp) { return Intrinsic::umax; })
      .Default(Intrinsic::ID{});
}

/// Shifting too far empties the value, as PTX's shifts do.
static Value *shift(IRBuilder<> &ir, Opcode opcode, Value *value, Value *count) {
  Type *type = value->getType();
  Value *most = ConstantInt::get(type, type->getIntegerBitWidth() - 1);
  Value *inRange = ir.CreateICmpULE(count, most);
  if (inRange == ir.getTrue())
    return ir.CreateBinOp(opcode, value, count);
  if (opcode == Opcode::AShr)
    return ir.CreateAShr(value, ir.CreateBinaryIntrinsic(Intrinsic::umin, count, most));
  return ir.CreateSelect(inRange, ir.CreateBinOp(opcode, value, count),
                         Constant::getNullValue(type));
}

/// The hardware divides by anything. Freezing stops LLVM from reasoning that it cannot.
static Value *divide(IRBuilder<> &ir, Opcode opcode, Value *dividend, Value *divisor) {
  auto *constant = dyn_cast<ConstantInt>(divisor);
  if (!constant)
    return ir.CreateFreeze(ir.CreateBinOp(opcode, dividend, ir.CreateFreeze(divisor)));
  if (constant->isZero())
    return Constant::getAllOnesValue(divisor->getType());
  if (constant->isMinusOne() && opcode == Opcode::SDiv)
    return ir.CreateNeg(dividend);
  if (constant->isMinusOne() && opcode == Opcode::SRem)
    return Constant::getNullValue(divisor->getType());
  return ir.CreateBinOp(opcode, dividend, divisor);
}

/// The low bits of an index are often the same in every thread, as in `k % 2`. Folding them turns
/// the shifts that unpack weights into constant ones.
static Value *knownLowBits(IRBuilder<> &ir, Opcode opcode, Value *lhs, Value *rhs) {
  auto *constant = dyn_cast<ConstantInt>(rhs);
  if (!constant || !is_contained({Opcode::And, Opcode::SRem, Opcode::URem}, opcode))
    return nullptr;
  APInt mask = constant->getValue() - (opcode == Opcode::And ? 0 : 1);
  if (!mask.isMask() || mask.ugt(7) || mask.isAllOnes())
    return nullptr;
  KnownBits known = computeKnownBits(lhs, ir.GetInsertBlock()->getDataLayout());
  if (!mask.isSubsetOf(known.Zero | known.One) ||
      (opcode == Opcode::SRem && !known.isNonNegative()))
    return nullptr;
  return ir.getInt(known.One & mask);
}

static Value *binary(IRBuilder<> &ir, Opcode opcode, Value *lhs, Value *rhs) {
  if (Value *folded = knownLowBits(ir, opcode, lhs, rhs))
    return folded;
  if (Instruction::isShift(opcode))
    return shift(ir, opcode, lhs, rhs);
  if (Instruction::isIntDivRem(opcode))
    return divide(ir, opcode, lhs, rhs);
  return ir.CreateBinOp(opcode, lhs, rhs);
}

/// `opcode` on each byte of a word and one constant; null if that is no cheaper than four ops.
static Value *onEachByte(Emitter &emitter, Opcode opcode, Value *word, uint8_t constant) {
  IRBuilder<> &ir = emitter.ir;
  auto repeated = [&](uint8_t byte) { return ir.getInt32(byte * 0x01010101U); };
  if (Instruction::isBitwiseLogicOp(opcode))
    return ir.CreateBinOp(opcode, word, repeated(constant));
  if (opcode == Opcode::Sub)
    return onEachByte(emitter, Opcode::Add, word, -constant);
  if (opcode == Opcode::Add) {
    // The top bits are added apart, so that nothing carries into the next byte.
    Value *low = ir.CreateAdd(ir.CreateAnd(word, repeated(0x7f)), repeated(constant & 0x7f));
    return ir.CreateXor(low, ir.CreateAnd(ir.CreateXor(word, repeated(constant)), repeated(0x80)));
  }
  if (!Instruction::isShift(opcode) || constant >= 8)
    return nullptr;
  if (opcode == Opcode::Shl)
    return ir.CreateAnd(ir.CreateShl(word, constant), repeated(0xff << constant));
  Value *shifted = ir.CreateAnd(ir.CreateLShr(word, constant), repeated(0xff >> constant));
  if (opcode == Opcode::LShr)
    return shifted;
  Value *signs = emitter.permuteBytes(word, word, 0xba98);
  return ir.CreateOr(shifted, ir.CreateAnd(signs, repeated(~(0xff >> constant))));
}

/// Bytes that share a word stay in one, so four take one instruction and packing them is free.
static Registers emitOnBytes(Emitter &emitter, mlir::Operation *op, Opcode opcode) {
  IRBuilder<> &ir = emitter.ir;
  DenseMap<std::pair<Value *, Value *>, Registers> bytesOfWords;
  return mapRegisters(emitter, op, [&](Operands x) {
    WordPart lhs = partOf(x[0]);
    WordPart rhs = partOf(x[1]);
    auto *constant = dyn_cast<ConstantInt>(x[1]);
    bool inStep = rhs.vector && rhs.index == lhs.index && Instruction::isBitwiseLogicOp(opcode);
    if (!lhs.vector || !(constant || inStep))
      return binary(ir, opcode, x[0], x[1]);
    Registers &bytes = bytesOfWords[{lhs.vector, constant ? constant : rhs.vector}];
    if (bytes.empty()) {
      Value *word = asWord(ir, lhs.vector);
      word = constant ? onEachByte(emitter, opcode, word, constant->getZExtValue())
                      : ir.CreateBinOp(opcode, word, asWord(ir, rhs.vector));
      if (!word)
        return binary(ir, opcode, x[0], x[1]);
      bytes = emitter.unpack(word, ir.getInt8Ty(), 4);
    }
    return bytes[lhs.index];
  });
}

static Registers emitLinear(Emitter &emitter, mlir::Operation *op, Opcode opcode) {
  IRBuilder<> &ir = emitter.ir;
  bool exact = cast<arith::ArithIntegerOverflowFlagsInterface>(op).hasNoSignedWrap();
  DisplacedResults results(ir, exact);
  return mapRegisters(emitter, op, [&](Operands x) {
    auto compute = [&] { return binary(ir, opcode, x[0], x[1]); };
    Displacement lhs = Displacement::of(x[0], exact);
    Displacement rhs = Displacement::of(x[1], exact);
    uint64_t left = lhs.delta;
    uint64_t right = rhs.delta;
    if (opcode == Opcode::Add || opcode == Opcode::Sub)
      return results.get(lhs.base, rhs.base, opcode == Opcode::Add ? left + right : left - right,
                         compute);
    if (opcode == Opcode::Mul && !rhs.base)
      return results.get(lhs.base, x[1], left * right, compute);
    if (opcode == Opcode::Mul && !lhs.base)
      return results.get(x[0], rhs.base, left * right, compute);
    if (opcode == Opcode::Shl && !rhs.base && right < x[0]->getType()->getIntegerBitWidth())
      return results.get(lhs.base, x[1], left << right, compute);
    return compute();
  });
}

static Value *signExtend(IRBuilder<> &ir, DisplacedResults &results, Value *value, Type *type) {
  if (value->getType() == type || value->getType()->getIntegerBitWidth() < 32)
    return ir.CreateSExt(value, type);
  Displacement source = Displacement::of(value, /*exact=*/true);
  return results.get(source.base, nullptr, source.delta,
                     [&] { return ir.CreateSExt(value, type); });
}

static Registers emitOffset(Emitter &emitter, tile::OffsetOp op) {
  IRBuilder<> &ir = emitter.ir;
  auto pointer = cast<tile::PointerType>(mlir::getElementTypeOrSelf(op.getType()));
  uint64_t bytes = tile::elementBytes(pointer.getPointee());
  DisplacedResults offsets(ir, /*exact=*/true);
  DisplacedResults results(ir, /*exact=*/false);
  return mapRegisters(emitter, op, [&](Operands x) {
    Value *offset = signExtend(ir, offsets, x[1], ir.getInt64Ty());
    Displacement base = Displacement::of(x[0]);
    Displacement step = Displacement::of(offset);
    return results.get(base.base, step.base, base.delta + step.delta * bytes, [&] {
      return ir.CreatePtrAdd(x[0], ir.CreateMul(offset, ir.getInt64(bytes)));
    });
  });
}

static Value *wideProduct(IRBuilder<> &ir, Operands x) {
  Type *wide = x[0]->getType()->getExtendedType();
  Value *lhs = ir.CreateZExt(x[0], wide);
  return ir.CreateNUWMul(lhs, ir.CreateZExt(x[1], wide));
}

static Value *multiplyHigh(IRBuilder<> &ir, Operands x) {
  Type *type = x[0]->getType();
  if (type->isIntegerTy(64))
    return ir.CreateIntrinsic(Intrinsic::nvvm_mulhi_ull, x);
  return ir.CreateTrunc(ir.CreateLShr(wideProduct(ir, x), type->getIntegerBitWidth()), type);
}

/// Whether the upper half of this product is wanted too, so that one `mul.wide` can give both.
static bool hasUpperHalf(mlir::Operation *multiply) {
  mlir::Value lhs = multiply->getOperand(0);
  mlir::Value rhs = multiply->getOperand(1);
  // A stride may have thousands of users, and each would search them all.
  if (tile::elementBits(lhs.getType()) != 32 || lhs.hasNUsesOrMore(64))
    return false;
  return any_of(lhs.getUsers(), [&](auto *user) {
    auto high = dyn_cast<tile::MultiplyHighOp>(user);
    return high && (high.getLhs() == lhs ? high.getRhs() : high.getLhs()) == rhs;
  });
}

/// Whether LLVM or ptxas may make a negation of this.
static bool mayNegate(Opcode opcode, Operands x) {
  using namespace PatternMatch;
  auto either = [&](auto pattern) { return match(x[0], pattern) || match(x[1], pattern); };
  if (opcode == Opcode::Sub)
    return !isa<Constant>(x[1]);
  if (opcode == Opcode::Mul || opcode == Opcode::SDiv)
    return either(m_Negative());
  return opcode == Opcode::Add && either(m_Not(m_Value()));
}

static Registers emitBinary(Emitter &emitter, mlir::Operation *op, Opcode opcode) {
  IRBuilder<> &ir = emitter.ir;
  unsigned bits = tile::elementBits(op->getResult(0).getType());
  if (bits == 8)
    return emitOnBytes(emitter, op, opcode);
  if (opcode == Opcode::Mul && hasUpperHalf(op))
    return mapRegisters(emitter, op, [&](Operands x) {
      return ir.CreateTrunc(wideProduct(ir, x), ir.getInt32Ty());
    });
  if (bits >= 32 && is_contained({Opcode::Add, Opcode::Sub, Opcode::Mul, Opcode::Shl}, opcode))
    return emitLinear(emitter, op, opcode);
  return mapRegisters(emitter, op, [&](Operands x) {
    Value *result = binary(ir, opcode, x[0], x[1]);
    return bits == 16 && mayNegate(opcode, x) ? ptx::wrapped16(ir, result) : result;
  });
}

static CmpInst::Predicate predicateOf(arith::CmpIOp op) {
  // In the order of arith::CmpIPredicate.
  constexpr CmpInst::Predicate predicates[] = {
      CmpInst::ICMP_EQ,  CmpInst::ICMP_NE,  CmpInst::ICMP_SLT, CmpInst::ICMP_SLE,
      CmpInst::ICMP_SGT, CmpInst::ICMP_SGE, CmpInst::ICMP_ULT, CmpInst::ICMP_ULE,
      CmpInst::ICMP_UGT, CmpInst::ICMP_UGE};
  return predicates[static_cast<size_t>(op.getPredicate())];
}

/// A constant bound often settles a mask for one register in every thread, as `iota(16) < 4` does.
static Value *compareIntegers(IRBuilder<> &ir, CmpInst::Predicate predicate, Value *a, Value *b) {
  if (auto *bound = dyn_cast<ConstantInt>(b)) {
    KnownBits known = computeKnownBits(a, ir.GetInsertBlock()->getDataLayout());
    if (std::optional<bool> outcome =
            ICmpInst::compare(known, KnownBits::makeConstant(bound->getValue()), predicate))
      return ir.getInt1(*outcome);
  }
  return ir.CreateICmp(predicate, a, b);
}

Registers emitIntegerMath(Emitter &emitter, mlir::Operation *op) {
  IRBuilder<> &ir = emitter.ir;
  auto each = [&](auto compute) { return mapRegisters(emitter, op, compute); };
  if (std::optional<Opcode> opcode = opcodeOf(op))
    return emitBinary(emitter, op, *opcode);
  if (Intrinsic::ID intrinsic = intrinsicOf(op))
    return each([&](Operands x) { return ir.CreateBinaryIntrinsic(intrinsic, x[0], x[1]); });
  if (auto compare = dyn_cast<arith::CmpIOp>(op))
    return each([&](Operands x) { return compareIntegers(ir, predicateOf(compare), x[0], x[1]); });
  if (auto offset = dyn_cast<tile::OffsetOp>(op))
    return emitOffset(emitter, offset);
  if (isa<tile::MultiplyHighOp>(op))
    return each([&](Operands x) { return multiplyHigh(ir, x); });
  if (isa<mlir::math::AbsIOp>(op))
    return each([&](Operands x) {
      Value *size = ir.CreateBinaryIntrinsic(Intrinsic::abs, x[0], ir.getFalse());
      return size->getType()->isIntegerTy(16) ? ptx::wrapped16(ir, size) : size;
    });

  Type *type = emitter.typeOf(op->getResult(0).getType());
  if (isa<arith::ExtSIOp>(op)) {
    DisplacedResults results(ir, /*exact=*/true);
    return each([&](Operands x) { return signExtend(ir, results, x[0], type); });
  }
  if (isa<arith::ExtUIOp, arith::TruncIOp>(op))
    return each([&](Operands x) { return ir.CreateZExtOrTrunc(x[0], type); });
  return {};
}

} // namespace despina::gpu
