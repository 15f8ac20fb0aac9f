// Calls to libdevice.
//
// A call's types say how to read its operands and round its result, so the float and double forms
// of a function share an entry. Approximate functions are computed as the accurate ones are.
#include "eval/Libdevice.h"

#include "eval/Planner.h"
#include "support/SpecialFunctions.h"

#include <cfenv>
#include <cmath>
#include <map>
#include <numbers>

using namespace mlir;

namespace despina::eval {

template <typename Function>
using Table = std::map<std::string_view, Function>;

template <typename Function>
static Function find(const Table<Function> &table, std::string_view name) {
  auto entry = table.find(name);
  return entry == table.end() ? nullptr : entry->second;
}

UnaryFunction unaryFunction(std::string_view name) {
  using std::numbers::sqrt2;
  static const Table<UnaryFunction> table = {
      {"acos", acos},
      {"acosh", acosh},
      {"asin", asin},
      {"asinh", asinh},
      {"atan", atan},
      {"atanh", atanh},
      {"cbrt", cbrt},
      {"ceil", ceil},
      {"cos", cos},
      {"cosh", cosh},
      {"cospi", cosPi},
      {"cyl_bessel_i0", besselI0},
      {"cyl_bessel_i1", besselI1},
      {"erf", erf},
      {"erfc", erfc},
      {"erfcinv", inverseErfc},
      {"erfcx", scaledErfc},
      {"erfinv", inverseErf},
      {"exp", exp},
      {"exp10", exp10},
      {"exp2", exp2},
      {"expm1", expm1},
      {"fabs", fabs},
      {"floor", floor},
      {"j0", j0},
      {"j1", j1},
      {"llrint", rint},
      {"llround", round},
      {"log", log},
      {"log10", log10},
      {"log1p", log1p},
      {"log2", log2},
      {"logb", logb},
      {"nearbyint", rint},
      {"rint", rint},
      {"round", round},
      {"sin", sin},
      {"sinh", sinh},
      {"sinpi", sinPi},
      {"sqrt", sqrt},
      {"tan", tan},
      {"tanh", tanh},
      {"tgamma", tgamma},
      {"trunc", trunc},
      {"y0", y0},
      {"y1", y1},
      {"lgamma",
       [](double x) {
         int sign = 0;
         return lgamma_r(x, &sign);
       }},
      {"normcdf", [](double x) { return erfc(-x / sqrt2) / 2; }},
      {"normcdfinv", [](double p) { return 0 - sqrt2 * inverseErfc(2 * p); }},
      {"rcbrt", [](double x) { return 1 / cbrt(x); }},
      {"rsqrt", [](double x) { return 1 / sqrt(x); }},
      {"saturate", [](double x) { return x > 0 ? std::min(x, 1.0) : 0; }},
      {"finite", [](double x) -> double { return std::isfinite(x); }},
      {"isfinite", [](double x) -> double { return std::isfinite(x); }},
      {"isinf", [](double x) -> double { return std::isinf(x) ? 1 : 0; }},
      {"isnan", [](double x) -> double { return std::isnan(x) ? 1 : 0; }},
      {"signbit", [](double x) -> double { return std::signbit(x); }},
      {"ilogb", [](double x) -> double { return x == 0 || std::isnan(x) ? INT32_MIN : ilogb(x); }},
  };
  return find(table, name);
}

/// Functions of up to four numbers. Those not given are zero.
using Numbers = std::array<double, 4>;
using NumericFunction = double (*)(Numbers);

static double norm(Numbers x) { return hypot(hypot(x[0], x[1]), hypot(x[2], x[3])); }

static NumericFunction numericFunction(std::string_view name) {
  auto inverseNorm = [](Numbers x) { return 1 / norm(x); };
  auto power = [](Numbers x) { return pow(x[0], x[1]); };
  auto scale = [](Numbers x) { return ldexp(x[0], static_cast<int>(x[1])); };
  static const Table<NumericFunction> table = {
      {"hypot", norm},
      {"norm3d", norm},
      {"norm4d", norm},
      {"rhypot", inverseNorm},
      {"rnorm3d", inverseNorm},
      {"rnorm4d", inverseNorm},
      {"pow", power},
      {"powi", power},
      {"ldexp", scale},
      {"scalbn", scale},
      {"atan2", [](Numbers x) { return atan2(x[0], x[1]); }},
      {"copysign", [](Numbers x) { return copysign(x[0], x[1]); }},
      {"fdim", [](Numbers x) { return fdim(x[0], x[1]); }},
      {"fdivide", [](Numbers x) { return x[0] / x[1]; }},
      {"fmax", [](Numbers x) { return maxNumber(x[0], x[1]); }},
      {"fmin", [](Numbers x) { return minNumber(x[0], x[1]); }},
      {"fmod", [](Numbers x) { return fmod(x[0], x[1]); }},
      {"remainder", [](Numbers x) { return remainder(x[0], x[1]); }},
      {"jn", [](Numbers x) { return x[0] < 0 ? NAN : jn(static_cast<int>(x[0]), x[1]); }},
      {"yn", [](Numbers x) { return x[0] < 0 ? NAN : yn(static_cast<int>(x[0]), x[1]); }},
  };
  return find(table, name);
}

/// Functions of the operands' cells. The result is cut to its type's width.
using Cells = std::array<uint64_t, 4>;
using BitFunction = uint64_t (*)(Cells);

static int64_t signed32(uint64_t cell) { return static_cast<int32_t>(cell); }
static float asFloat(uint64_t cell) { return std::bit_cast<float>(static_cast<uint32_t>(cell)); }
static double asDouble(uint64_t cell) { return std::bit_cast<double>(cell); }
static uint64_t cellOf(float value) { return std::bit_cast<uint32_t>(value); }
static uint64_t cellOf(double value) { return std::bit_cast<uint64_t>(value); }

static uint64_t permuteBytes(Cells x) {
  uint64_t bytes = x[1] << 32 | x[0], result = 0;
  for (unsigned i = 0; i < 4; ++i)
    result |= (bytes >> 8 * (x[2] >> 4 * i & 7) & 0xff) << 8 * i;
  return result;
}

static BitFunction bitFunction(std::string_view name) {
  using U = uint64_t;
  auto same = [](Cells x) { return x[0]; };
  auto firstSet = [](Cells x) -> U { return x[0] ? std::countr_zero(x[0]) + 1 : 0; };
  auto countOnes = [](Cells x) -> U { return std::popcount(x[0]); };
  static const Table<BitFunction> table = {
      {"float_as_int", same},
      {"float_as_uint", same},
      {"int_as_float", same},
      {"uint_as_float", same},
      {"double_as_longlong", same},
      {"longlong_as_double", same},
      {"double2loint", same},
      {"ffs", firstSet},
      {"ffsll", firstSet},
      {"popc", countOnes},
      {"popcll", countOnes},
      {"byte_perm", permuteBytes},
      {"double2hiint", [](Cells x) { return x[0] >> 32; }},
      {"hiloint2double", [](Cells x) { return x[0] << 32 | x[1]; }},
      {"abs", [](Cells x) -> U { return std::abs(signed32(x[0])); }},
      {"llabs", [](Cells x) { return x[0] >> 63 ? -x[0] : x[0]; }},
      {"brev", [](Cells x) { return llvm::reverseBits(x[0]) >> 32; }},
      {"brevll", [](Cells x) { return llvm::reverseBits(x[0]); }},
      {"clz", [](Cells x) -> U { return std::countl_zero(x[0]) - 32; }},
      {"clzll", [](Cells x) -> U { return std::countl_zero(x[0]); }},
      {"hadd", [](Cells x) -> U { return (signed32(x[0]) + signed32(x[1])) >> 1; }},
      {"rhadd", [](Cells x) -> U { return (signed32(x[0]) + signed32(x[1]) + 1) >> 1; }},
      {"uhadd", [](Cells x) { return (x[0] + x[1]) >> 1; }},
      {"urhadd", [](Cells x) { return (x[0] + x[1] + 1) >> 1; }},
      {"sad", [](Cells x) { return std::abs(signed32(x[0]) - signed32(x[1])) + x[2]; }},
      {"usad", [](Cells x) { return std::max(x[0], x[1]) - std::min(x[0], x[1]) + x[2]; }},
      {"mul24",
       [](Cells x) -> U { return Integer(24).asSigned(x[0]) * Integer(24).asSigned(x[1]); }},
      {"umul24", [](Cells x) { return Integer(24).wrap(x[0]) * Integer(24).wrap(x[1]); }},
      {"mulhi", [](Cells x) -> U { return signed32(x[0]) * signed32(x[1]) >> 32; }},
      {"umulhi", [](Cells x) { return x[0] * x[1] >> 32; }},
      {"mul64hi",
       [](Cells x) -> U {
         return __int128_t{Integer(64).asSigned(x[0])} * Integer(64).asSigned(x[1]) >> 64;
       }},
      {"umul64hi", [](Cells x) -> U { return __uint128_t{x[0]} * x[1] >> 64; }},
      {"nextafter", [](Cells x) { return cellOf(nextafter(asDouble(x[0]), asDouble(x[1]))); }},
      {"nextafterf", [](Cells x) { return cellOf(nextafterf(asFloat(x[0]), asFloat(x[1]))); }},
      {"fma", [](Cells x) { return cellOf(fma(asDouble(x[0]), asDouble(x[1]), asDouble(x[2]))); }},
      {"fmaf", [](Cells x) { return cellOf(fmaf(asFloat(x[0]), asFloat(x[1]), asFloat(x[2]))); }},
      {"frsqrt_rn",
       [](Cells x) { return cellOf(static_cast<float>(1 / sqrt(double{asFloat(x[0])}))); }},
      // It sees, and gives, only the upper half of a double.
      {"rcp64h", [](Cells x) { return cellOf(1 / asDouble(x[0] >> 32 << 32)) >> 32 << 32; }},
  };
  return find(table, name);
}

#pragma STDC FENV_ACCESS ON

/// `operation` is "add", "rcp" or the like, and is done in the host's current rounding mode.
template <typename Real>
static Real applyRounded(StringRef operation, Real a, Real b, Real c) {
  if (operation == "add")
    return a + b;
  if (operation == "sub")
    return a - b;
  if (operation == "mul")
    return a * b;
  if (operation == "div")
    return a / b;
  if (operation == "rcp")
    return 1 / a;
  return operation == "sqrt" ? std::sqrt(a) : std::fma(a, b, c);
}

/// A conversion such as "float2uint" or "ll2double", in the host's current rounding mode.
static uint64_t convertRounded(StringRef name, Integer from, Integer to, uint64_t cell) {
  auto [source, target] = name.split('2');
  // A long double holds every source exactly.
  long double value = from.asSigned(cell);
  if (source == "float" || source == "double")
    value = source == "float" ? asFloat(cell) : asDouble(cell);
  else if (source.starts_with("u"))
    value = cell;
  if (target == "float")
    return cellOf(static_cast<float>(value));
  if (target == "double")
    return cellOf(static_cast<double>(value));
  return to.saturate(static_cast<double>(std::nearbyint(value)), !target.starts_with("u"));
}

using CellFunction = std::function<uint64_t(Cells)>;

/// A function whose name ends in its rounding mode, such as "fadd_rd".
static CellFunction roundedFunction(StringRef symbol, Integer from, Integer to) {
  auto [name, suffix] = symbol.rsplit('_');
  int mode = llvm::StringSwitch<int>(suffix)
                 .Case("rn", FE_TONEAREST)
                 .Case("rz", FE_TOWARDZERO)
                 .Case("rd", FE_DOWNWARD)
                 .Case("ru", FE_UPWARD)
                 .Default(-1);
  bool converts = name.contains('2');
  StringRef operation = name.starts_with("fma") ? "fma" : name.substr(1);
  if (mode < 0 || !(converts || llvm::is_contained(
                                    {"add", "sub", "mul", "div", "rcp", "sqrt", "fma"}, operation)))
    return nullptr;
  return [=, name = (converts ? name : operation).str()](Cells x) {
    int saved = std::fegetround();
    std::fesetround(mode);
    uint64_t result = 0;
    if (converts)
      result = convertRounded(name, from, to, x[0]);
    else if (to.bits == 32)
      result = cellOf(applyRounded(name, asFloat(x[0]), asFloat(x[1]), asFloat(x[2])));
    else
      result = cellOf(applyRounded(name, asDouble(x[0]), asDouble(x[1]), asDouble(x[2])));
    std::fesetround(saved);
    return result;
  };
}

#pragma STDC FENV_ACCESS OFF

namespace {

/// Converts between doubles and the cells of a float or a signed integer.
struct NumberType {
  explicit NumberType(Type type) : integer(type) {
    if (isa<FloatType>(getElementTypeOrSelf(type)))
      real = Float(type);
  }

  double decode(uint64_t cell) const {
    return real ? real->decode(cell) : static_cast<double>(integer.asSigned(cell));
  }
  uint64_t encode(double value) const {
    return real ? real->encode(value) : integer.saturate(value, integer.bits > 1);
  }

  Integer integer;
  std::optional<Float> real;
};

} // namespace

/// `realBits` is the width of the floats that this form of the function works on.
static CellFunction mathFunction(StringRef name, unsigned realBits, tile::LibraryCallOp op) {
  UnaryFunction unary = unaryFunction(name);
  NumericFunction numeric = numericFunction(name);
  auto isReal = [](Type type) { return isa<FloatType>(getElementTypeOrSelf(type)); };
  auto hasWrongWidth = [&](Type type) {
    return isReal(type) && tile::elementBits(type) != realBits;
  };
  if ((!unary && !numeric) || llvm::none_of(op->getOperandTypes(), isReal) ||
      llvm::any_of(op->getOperandTypes(), hasWrongWidth) || hasWrongWidth(op.getType()))
    return nullptr;
  auto operands = llvm::map_to_vector(op->getOperandTypes(), [](Type t) { return NumberType(t); });
  return [=, result = NumberType(op.getType())](Cells cells) {
    Numbers x = {};
    for (auto [number, type, cell] : llvm::zip(x, operands, cells))
      number = type.decode(cell);
    return result.encode(unary ? unary(x[0]) : numeric(x));
  };
}

/// How many operands a function takes, going by how its name begins.
static unsigned arityOf(StringRef name) {
  auto isAmong = [&](std::initializer_list<StringRef> starts) {
    return llvm::any_of(starts, [&](StringRef start) { return name.starts_with(start); });
  };
  if (isAmong({"norm4d", "rnorm4d"}))
    return 4;
  if (isAmong({"norm3d", "rnorm3d", "byte_perm", "sad", "usad", "fma_", "fmaf"}) || name == "fma")
    return 3;
  return isAmong({"atan2",  "copysign", "dadd",      "ddiv",    "dmul",      "dsub",
                  "fadd",   "fdim",     "fdiv",      "fmax",    "fmin",      "fmod",
                  "fmul",   "fsub",     "hadd",      "hiloint", "hypot",     "jn",
                  "ldexp",  "mul",      "nextafter", "pow",     "remainder", "rhadd",
                  "rhypot", "scalbn",   "uhadd",     "umul",    "urhadd",    "yn"})
             ? 2
             : 1;
}

static CellFunction findFunction(tile::LibraryCallOp op) {
  StringRef name = op.getSymbol();
  if (!name.consume_front("__nv_"))
    return nullptr;
  name.consume_front("fast_");
  if (op->getNumOperands() != arityOf(name))
    return nullptr;
  if (BitFunction function = bitFunction(name))
    return function;
  if (CellFunction function = mathFunction(name, 64, op))
    return function;
  if (name.ends_with("f") || name.ends_with("d"))
    if (CellFunction function = mathFunction(name.drop_back(), name.ends_with("f") ? 32 : 64, op))
      return function;
  return roundedFunction(name, Integer(op->getOperand(0).getType()), Integer(op.getType()));
}

Step planLibraryCall(tile::LibraryCallOp op, Planner &planner) {
  CellFunction function = findFunction(op);
  if (!function) {
    std::string call;
    llvm::raw_string_ostream out(call);
    llvm::interleaveComma(op->getOperandTypes(), out,
                          [&](Type type) { out << getElementTypeOrSelf(type); });
    out << ") -> " << getElementTypeOrSelf(op.getType());
    throw KernelError("libdevice has no function " + op.getSymbol().str() + "(" + call +
                          " that can run on a CPU",
                      tile::sourceStack(op.getLoc()));
  }
  return [function, operands = planner[op.getArguments()], result = planner[op.getResult()],
          type = Integer(op.getType())](Frame &frame) {
    for (auto [element, out] : llvm::enumerate(frame[result])) {
      Cells cells = {};
      for (auto [cell, operand] : llvm::zip(cells, operands))
        cell = frame[operand][element];
      out = type.wrap(function(cells));
    }
  };
}

} // namespace despina::eval
