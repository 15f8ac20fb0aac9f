// Element-wise arithmetic, comparisons and conversions.
//
// Where the dialect leaves a value unspecified, the choice here is one that the address analysis
// can reason about: `x / 0` is 0, `x % 0` is `x`, and a shift that goes too far loses every bit.
#include "eval/Libdevice.h"
#include "eval/Planner.h"

#include <cmath>

using namespace mlir;

namespace despina::eval {

static int64_t divideSigned(int64_t a, int64_t b) {
  if (b == -1)
    return static_cast<int64_t>(-static_cast<uint64_t>(a));
  return b == 0 ? 0 : a / b;
}

static int64_t remainderSigned(int64_t a, int64_t b) {
  if (b == -1)
    return 0;
  return b == 0 ? a : a % b;
}

static Step planInteger(Operation *op, Planner &planner) {
  Integer type(op->getResult(0).getType());
  auto onBits = [&](auto function) {
    return mapCells<2>(op, planner,
                       [=](uint64_t a, uint64_t b) { return type.wrap(function(a, b)); });
  };
  auto onSigned = [&](auto function) {
    return onBits(
        [=](uint64_t a, uint64_t b) { return function(type.asSigned(a), type.asSigned(b)); });
  };
  auto unary = [&](auto function) {
    return mapCells<1>(op, planner, [=](uint64_t a) { return type.wrap(function(a)); });
  };
  using U = uint64_t;
  using S = int64_t;
  return TypeSwitch<Operation *, Step>(op)
      .Case([&](arith::AddIOp) { return onBits(std::plus()); })
      .Case([&](arith::SubIOp) { return onBits(std::minus()); })
      .Case([&](arith::MulIOp) { return onBits(std::multiplies()); })
      .Case([&](arith::AndIOp) { return onBits(std::bit_and()); })
      .Case([&](arith::OrIOp) { return onBits(std::bit_or()); })
      .Case([&](arith::XOrIOp) { return onBits(std::bit_xor()); })
      .Case([&](arith::DivSIOp) { return onSigned([](S a, S b) { return divideSigned(a, b); }); })
      .Case(
          [&](arith::RemSIOp) { return onSigned([](S a, S b) { return remainderSigned(a, b); }); })
      .Case([&](arith::DivUIOp) { return onBits([](U a, U b) { return b ? a / b : 0; }); })
      .Case([&](arith::RemUIOp) { return onBits([](U a, U b) { return b ? a % b : a; }); })
      .Case([&](arith::MinSIOp) { return onSigned([](S a, S b) { return std::min(a, b); }); })
      .Case([&](arith::MaxSIOp) { return onSigned([](S a, S b) { return std::max(a, b); }); })
      .Case([&](arith::MinUIOp) { return onBits([](U a, U b) { return std::min(a, b); }); })
      .Case([&](arith::MaxUIOp) { return onBits([](U a, U b) { return std::max(a, b); }); })
      .Case([&](arith::ShLIOp) { return onBits([](U a, U b) { return b < 64 ? a << b : 0; }); })
      .Case([&](arith::ShRUIOp) { return onBits([](U a, U b) { return b < 64 ? a >> b : 0; }); })
      .Case([&](arith::ShRSIOp) {
        return onBits([=](U a, U b) { return type.asSigned(a) >> std::min<U>(b, 63); });
      })
      .Case([&](tile::MultiplyHighOp) {
        return onBits([=](U a, U b) { return static_cast<U>(__uint128_t{a} * b >> type.bits); });
      })
      .Case([&](math::AbsIOp) { return unary([=](U a) { return type.asSigned(a) < 0 ? -a : a; }); })
      .Case([&](math::CtPopOp) { return unary([](U a) { return std::popcount(a); }); })
      .Case([&](math::CountLeadingZerosOp) {
        return unary([=](U a) { return type.bits - std::bit_width(a); });
      })
      .Case([&](math::CountTrailingZerosOp) {
        return unary([=](U a) { return std::min<U>(std::countr_zero(a), type.bits); });
      })
      .Default(Step());
}

/// Applies a function of doubles, and rounds its result.
template <size_t Arity, typename Function>
static Step mapFloats(Operation *op, Planner &planner, Function function) {
  Float type(op->getResult(0).getType());
  if (type.bits == 32) // The common case, in a form that the host's compiler vectorises.
    return mapCells<Arity>(op, planner, [=](auto... cells) {
      double result = function(double{std::bit_cast<float>(static_cast<uint32_t>(cells))}...);
      return std::bit_cast<uint32_t>(static_cast<float>(result));
    });
  return mapCells<Arity>(
      op, planner, [=](auto... cells) { return type.encode(function(type.decode(cells)...)); });
}

static Step planFloat(Operation *op, Planner &planner) {
  Float type(op->getResult(0).getType());
  uint64_t sign = type.signBit();
  auto inlined = [&](auto function) { return mapFloats<2>(op, planner, function); };
  auto binary = [&](BinaryFunction function) { return mapFloats<2>(op, planner, function); };
  auto keepingNaN = [&](BinaryFunction function) {
    return inlined(
        [=](double a, double b) { return std::isunordered(a, b) ? NAN : function(a, b); });
  };
  using U = uint64_t;
  return TypeSwitch<Operation *, Step>(op)
      .Case([&](arith::AddFOp) { return inlined(std::plus()); })
      .Case([&](arith::SubFOp) { return inlined(std::minus()); })
      .Case([&](arith::MulFOp) { return inlined(std::multiplies()); })
      .Case([&](arith::DivFOp) { return inlined(std::divides()); })
      .Case([&](arith::RemFOp) { return binary(std::fmod); })
      .Case([&](arith::MinNumFOp) { return binary(minNumber); })
      .Case([&](arith::MaxNumFOp) { return binary(maxNumber); })
      .Case([&](arith::MinimumFOp) { return keepingNaN(minNumber); })
      .Case([&](arith::MaximumFOp) { return keepingNaN(maxNumber); })
      .Case([&](math::PowFOp) { return binary(std::pow); })
      .Case([&](math::Atan2Op) { return binary(std::atan2); })
      .Case([&](math::RoundEvenOp) { return mapFloats<1>(op, planner, unaryFunction("rint")); })
      .Case([&](arith::NegFOp) { return mapCells<1>(op, planner, [=](U a) { return a ^ sign; }); })
      .Case([&](math::AbsFOp) { return mapCells<1>(op, planner, [=](U a) { return a & ~sign; }); })
      .Case([&](math::CopySignOp) {
        return mapCells<2>(op, planner, [=](U a, U b) { return (a & ~sign) | (b & sign); });
      })
      .Case([&](math::FmaOp) {
        return mapCells<3>(op, planner,
                           [=](U a, U b, U c) { return type.fusedMultiplyAdd(a, b, c); });
      })
      .Default([&](Operation *) {
        // The rest of the math dialect takes its names from the C library.
        UnaryFunction function = unaryFunction(op->getName().stripDialect());
        return function ? mapFloats<1>(op, planner, function) : Step();
      });
}

namespace {
/// Bits of a set of outcomes, for which a comparison is true.
enum Outcome : uint8_t { Less = 1, Equal = 2, Greater = 4, Unordered = 8 };
} // namespace

template <typename Number>
static uint64_t compare(Number a, Number b, unsigned accepted) {
  unsigned outcome = (a < b ? Less : 0) | (a == b ? Equal : 0) | (a > b ? Greater : 0);
  return ((outcome ? outcome : unsigned{Unordered}) & accepted) != 0;
}

/// The outcomes that a predicate such as "sle" or "une" accepts, going by its last two letters.
static unsigned acceptedBy(StringRef predicate) {
  return llvm::StringSwitch<unsigned>(predicate)
      .Cases({"false", "uno"}, 0)
      .Cases({"true", "ord"}, Less | Equal | Greater)
      .EndsWith("eq", Equal)
      .EndsWith("ne", Less | Greater)
      .EndsWith("lt", Less)
      .EndsWith("le", Less | Equal)
      .EndsWith("gt", Greater)
      .Default(Greater | Equal);
}

static Step planComparison(arith::CmpIOp op, Planner &planner) {
  StringRef predicate = stringifyEnum(op.getPredicate());
  unsigned accepted = acceptedBy(predicate);
  // Flipping the sign bit puts signed integers in unsigned order.
  uint64_t flip = uint64_t{predicate.starts_with("s")} << (Integer(op.getLhs().getType()).bits - 1);
  return mapCells<2>(op, planner,
                     [=](uint64_t a, uint64_t b) { return compare(a ^ flip, b ^ flip, accepted); });
}

static Step planComparison(arith::CmpFOp op, Planner &planner) {
  StringRef predicate = stringifyEnum(op.getPredicate());
  bool acceptsNaN = predicate.starts_with("u") || predicate == "true";
  unsigned accepted = acceptedBy(predicate) | (acceptsNaN ? Unordered : 0);
  return mapCells<2>(op, planner, [=, type = Float(op.getLhs().getType())](uint64_t a, uint64_t b) {
    return compare(type.decode(a), type.decode(b), accepted);
  });
}

static Step planConversion(Operation *op, Planner &planner) {
  Type from = op->getOperand(0).getType(), to = op->getResult(0).getType();
  auto map = [&](auto function) { return mapCells<1>(op, planner, function); };
  bool isSigned = isa<arith::SIToFPOp, arith::FPToSIOp>(op);
  return TypeSwitch<Operation *, Step>(op)
      .Case<arith::ExtUIOp, arith::TruncIOp, arith::BitcastOp, tile::PointerCastOp, tile::HintOp>(
          [&](auto) { return map([to = Integer(to)](uint64_t a) { return to.wrap(a); }); })
      .Case([&](arith::ExtSIOp) {
        return map([from = Integer(from), to = Integer(to)](uint64_t a) {
          return to.wrap(from.asSigned(a));
        });
      })
      .Case<arith::SIToFPOp, arith::UIToFPOp>([&](auto) {
        return map([isSigned, from = Integer(from), to = Float(to)](uint64_t a) {
          return to.encodeInteger(a, from, isSigned);
        });
      })
      .Case<arith::FPToSIOp, arith::FPToUIOp>([&](auto) {
        return map([isSigned, from = Float(from), to = Integer(to)](uint64_t a) {
          return to.saturate(from.decode(a), isSigned);
        });
      })
      .Case([&](tile::ConvertOp convert) {
        RoundingMode rounding = convert.getRounding() == tile::Rounding::TowardZero
                                    ? RoundingMode::TowardZero
                                    : RoundingMode::NearestEven;
        return map([rounding, from = Float(from), to = Float(to)](uint64_t a) {
          return to.encode(from.decode(a), rounding);
        });
      })
      .Default(Step());
}

static Step planConstant(arith::ConstantOp op, Planner &planner) {
  Attribute value = op.getValue();
  if (auto splat = dyn_cast<SplatElementsAttr>(value))
    value = splat.getSplatValue<Attribute>();
  require(isa<IntegerAttr, FloatAttr>(value), "a constant is a scalar or a splat");
  APInt bits = isa<IntegerAttr>(value) ? cast<IntegerAttr>(value).getValue()
                                       : cast<FloatAttr>(value).getValue().bitcastToAPInt();
  return [result = planner[op.getResult()], cell = bits.getZExtValue()](Frame &frame) {
    llvm::fill(frame[result], cell);
  };
}

static Step planSelect(arith::SelectOp op, Planner &planner) {
  if (isa<RankedTensorType>(op.getCondition().getType()) || !isa<RankedTensorType>(op.getType()))
    return mapCells<3>(op, planner, [](uint64_t c, uint64_t a, uint64_t b) { return c ? a : b; });
  return [in = planner[op->getOperands()], result = planner[op.getResult()]](Frame &frame) {
    llvm::copy(frame[frame[in[0]][0] ? in[1] : in[2]], frame[result].begin());
  };
}

static Step planOffset(tile::OffsetOp op, Planner &planner) {
  auto pointer = cast<tile::PointerType>(getElementTypeOrSelf(op.getType()));
  uint64_t bytes = tile::elementBytes(pointer.getPointee());
  return mapCells<2>(op, planner, [=, type = Integer(op.getOffset().getType())](auto a, auto b) {
    return a + bytes * type.asSigned(b);
  });
}

Step planArithmetic(Operation *op, Planner &planner) {
  return TypeSwitch<Operation *, Step>(op)
      .Case([&](arith::ConstantOp constant) { return planConstant(constant, planner); })
      .Case([&](arith::SelectOp select) { return planSelect(select, planner); })
      .Case<arith::CmpIOp, arith::CmpFOp>([&](auto cmp) { return planComparison(cmp, planner); })
      .Case([&](tile::OffsetOp offset) { return planOffset(offset, planner); })
      .Case([&](tile::DotOp dot) { return planDot(dot, planner); })
      .Case([&](tile::LibraryCallOp call) { return planLibraryCall(call, planner); })
      .Case([&](tile::InlineAsmOp ptx) { return planInlinePtx(ptx, planner); })
      .Default([&](Operation *) {
        if (!op->hasTrait<OpTrait::Elementwise>() || op->getNumResults() != 1)
          return Step();
        if (Step conversion = planConversion(op, planner))
          return conversion;
        return isa<FloatType>(getElementTypeOrSelf(op->getResult(0))) ? planFloat(op, planner)
                                                                      : planInteger(op, planner);
      });
}

} // namespace despina::eval
