// Float arithmetic, with Triton's choices of what is approximate.
#include "gpu/emit/Elementwise.h"
#include "gpu/emit/Libdevice.h"

#include <llvm/IR/IntrinsicsNVPTX.h>
#include <llvm/IR/PatternMatch.h>

#include <numbers>

using namespace llvm;
namespace arith = mlir::arith;
namespace math = mlir::math;

namespace despina::gpu {

static std::optional<Instruction::BinaryOps> fusibleOpcodeOf(mlir::Operation *op) {
  return TypeSwitch<mlir::Operation *, std::optional<Instruction::BinaryOps>>(op)
      .Case([](arith::AddFOp) { return Instruction::FAdd; })
      .Case([](arith::SubFOp) { return Instruction::FSub; })
      .Case([](arith::MulFOp) { return Instruction::FMul; })
      .Default(std::nullopt);
}

/// The exact operations, which LLVM selects for every float type.
static Intrinsic::ID exactIntrinsicOf(mlir::Operation *op) {
  return TypeSwitch<mlir::Operation *, Intrinsic::ID>(op)
      .Case([](arith::MaxNumFOp) { return Intrinsic::maxnum; })
      .Case([](arith::MinNumFOp) { return Intrinsic::minnum; })
      .Case([](arith::MaximumFOp) { return Intrinsic::maximum; })
      .Case([](arith::MinimumFOp) { return Intrinsic::minimum; })
      .Case([](math::AbsFOp) { return Intrinsic::fabs; })
      .Case([](math::FmaOp) { return Intrinsic::fma; })
      .Case([](math::FloorOp) { return Intrinsic::floor; })
      .Case([](math::CeilOp) { return Intrinsic::ceil; })
      .Case([](math::TruncOp) { return Intrinsic::trunc; })
      .Case([](math::RoundEvenOp) { return Intrinsic::roundeven; })
      .Case([](math::CopySignOp) { return Intrinsic::copysign; })
      .Default(Intrinsic::ID{});
}

/// The C name of what libdevice provides, or nothing.
static StringRef libraryNameOf(mlir::Operation *op) {
  if (isa<arith::RemFOp>(op))
    return "fmod";
  if (isa<math::PowFOp>(op))
    return "pow";
  return isa<math::MathDialect>(op->getDialect()) ? op->getName().stripDialect() : "";
}

namespace {

/// `div.full` scales both operands if the divisor is extreme, and multiplies by a reciprocal.
/// Doing that by hand lets a row share all the work on its divisor.
class Divider {
public:
  Divider(IRBuilder<> &ir, const Registers &divisors) : ir(ir) {
    isShared = SmallPtrSet<Value *, 8>(from_range, divisors).size() * 2 <= divisors.size();
  }

  Value *operator()(Value *dividend, Value *divisor) {
    APFloat inverse(0.0F);
    if (auto *known = dyn_cast<ConstantFP>(divisor);
        known && known->getValue().getExactInverse(&inverse))
      return ir.CreateFMul(dividend, ConstantFP::get(divisor->getType(), inverse));
    if (divisor->getType()->isDoubleTy())
      return ir.CreateFDiv(dividend, divisor);
    if (!isShared || isa<Constant>(divisor))
      return divideAlone(dividend, divisor);

    auto &[scale, reciprocal] = prepared[divisor];
    if (!scale) {
      Value *size = ir.CreateUnaryIntrinsic(Intrinsic::fabs, divisor);
      scale = ir.CreateSelect(ir.CreateFCmpOLT(size, number(0x1p-126)), number(0x1p24), number(1));
      scale = ir.CreateSelect(ir.CreateFCmpOGT(size, number(0x1p126)), number(0.25), scale);
      reciprocal =
          ir.CreateIntrinsic(Intrinsic::nvvm_rcp_approx_ftz_f, ir.CreateFMul(divisor, scale));
    }
    return ir.CreateFMul(ir.CreateFMul(dividend, scale), reciprocal);
  }

private:
  /// A sigmoid gets the same bits from 4 instructions as from 11. A denormal adds nothing to 1, so
  /// the exponential may flush it. The sum is never tiny, so it may always be scaled as if huge.
  Value *divideAlone(Value *dividend, Value *divisor) {
    using namespace PatternMatch;
    Value *exponent = nullptr;
    if (match(divisor,
              m_c_FAdd(m_Intrinsic<Intrinsic::nvvm_ex2_approx>(m_Value(exponent)), m_FPOne()))) {
      Value *power = ir.CreateUnaryIntrinsic(Intrinsic::nvvm_ex2_approx_ftz, exponent);
      if (match(dividend, m_FPOne())) {
        Value *quarter = number(0.25), *scaled = ir.CreateFMA(power, quarter, quarter);
        return ir.CreateFMul(ir.CreateIntrinsic(Intrinsic::nvvm_rcp_approx_ftz_f, scaled), quarter);
      }
      divisor = ir.CreateFAdd(power, number(1));
    }
    return ir.CreateIntrinsic(Intrinsic::nvvm_div_full, {dividend, divisor});
  }

  Value *number(double value) { return ConstantFP::get(ir.getFloatTy(), value); }

  IRBuilder<> &ir;
  bool isShared;
  DenseMap<Value *, std::pair<Value *, Value *>> prepared;
};

} // namespace

/// One `f32` function that the hardware approximates, or null.
static Value *approximate(Emitter &emitter, mlir::Operation *op, Value *x) {
  IRBuilder<> &ir = emitter.ir;
  bool flush = emitter.options.flushDenormals;
  if (isa<math::Exp2Op>(op))
    return ir.CreateUnaryIntrinsic(
        flush ? Intrinsic::nvvm_ex2_approx_ftz : Intrinsic::nvvm_ex2_approx, x);
  if (isa<math::ExpOp>(op))
    return ir.CreateUnaryIntrinsic(
        Intrinsic::nvvm_ex2_approx,
        ir.CreateFMul(x, ConstantFP::get(x->getType(), std::numbers::log2e)));
  if (isa<math::SqrtOp>(op))
    return ir.CreateIntrinsic(
        flush ? Intrinsic::nvvm_sqrt_approx_ftz_f : Intrinsic::nvvm_sqrt_approx_f, x);
  if (isa<math::RsqrtOp>(op))
    return ir.CreateIntrinsic(
        flush ? Intrinsic::nvvm_rsqrt_approx_ftz_f : Intrinsic::nvvm_rsqrt_approx_f, x);
  return nullptr;
}

/// As `mapRegisters`, but 16-bit floats are computed in `f32`.
static Registers mapWidened(Emitter &emitter, mlir::Operation *op,
                            function_ref<Value *(Operands)> compute) {
  Type *type = emitter.typeOf(op->getResult(0).getType());
  if (!type->is16bitFPTy())
    return mapRegisters(emitter, op, compute);
  DenseMap<Value *, Value *> widened;
  return mapRegisters(emitter, op, [&](Operands narrow) {
    Registers operands;
    for (Value *operand : narrow) {
      Value *&wide = widened[operand];
      if (!wide)
        wide = convertFloat(emitter, operand, emitter.ir.getFloatTy());
      operands.push_back(wide);
    }
    return convertFloat(emitter, compute(operands), type);
  });
}

Registers emitFloatMath(Emitter &emitter, mlir::Operation *op) {
  IRBuilder<> &ir = emitter.ir;
  auto each = [&](auto compute) { return mapRegisters(emitter, op, compute); };
  if (auto opcode = fusibleOpcodeOf(op)) {
    FastMathFlags flags;
    flags.setAllowContract(emitter.mayFuse);
    return each([&](Operands x) { return ir.CreateBinOpFMF(*opcode, x[0], x[1], flags); });
  }
  if (Intrinsic::ID intrinsic = exactIntrinsicOf(op))
    return each([&](Operands x) { return ir.CreateIntrinsic(intrinsic, x[0]->getType(), x); });
  if (isa<arith::NegFOp>(op))
    return each([&](Operands x) { return ir.CreateFNeg(x[0]); });
  if (auto compare = dyn_cast<arith::CmpFOp>(op)) {
    // In the order of arith::CmpFPredicate.
    constexpr CmpInst::Predicate predicates[] = {
        CmpInst::FCMP_FALSE, CmpInst::FCMP_OEQ, CmpInst::FCMP_OGT, CmpInst::FCMP_OGE,
        CmpInst::FCMP_OLT,   CmpInst::FCMP_OLE, CmpInst::FCMP_ONE, CmpInst::FCMP_ORD,
        CmpInst::FCMP_UEQ,   CmpInst::FCMP_UGT, CmpInst::FCMP_UGE, CmpInst::FCMP_ULT,
        CmpInst::FCMP_ULE,   CmpInst::FCMP_UNE, CmpInst::FCMP_UNO, CmpInst::FCMP_TRUE};
    CmpInst::Predicate predicate = predicates[static_cast<size_t>(compare.getPredicate())];
    return each([&](Operands x) { return ir.CreateFCmp(predicate, x[0], x[1]); });
  }
  if (isa<arith::DivFOp>(op)) {
    Divider divide(ir, emitter.get(op->getOperand(1)));
    return mapWidened(emitter, op, [&](Operands x) { return divide(x[0], x[1]); });
  }

  StringRef name = libraryNameOf(op);
  if (name.empty())
    return {};
  return mapWidened(emitter, op, [&](Operands x) {
    Type *type = x[0]->getType();
    if (Value *result = type->isFloatTy() ? approximate(emitter, op, x[0]) : nullptr)
      return result;
    std::string symbol = ("__nv_" + name + (type->isFloatTy() ? "f" : "")).str();
    return emitter.libdevice().call(ir, symbol, type, x, op->getLoc());
  });
}

} // namespace despina::gpu
