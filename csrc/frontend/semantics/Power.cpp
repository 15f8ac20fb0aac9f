#include "frontend/semantics/Power.h"

#include "frontend/semantics/Arithmetic.h"
#include "frontend/semantics/Conversions.h"
#include "frontend/semantics/Shapes.h"
#include "frontend/semantics/Widening.h"

#include <cmath>

namespace despina::frontend {

namespace {

/// Each multiplication adds to the error, so a higher power of a float is left to libdevice.
constexpr double MaxMultipliedFloatPower = 8;

Value multipliedOut(Value base, uint64_t exponent) {
  std::optional<Value> product;
  for (; exponent != 0; exponent >>= 1) {
    if (exponent & 1)
      product = product ? multiply(*product, base) : base;
    if (exponent > 1)
      base = multiply(base, base);
  }
  return product ? *product : broadcastTo(integerConstant(1, base.dtype), base.shape);
}

Value floatPower(const Value &base, const Value &exponent, const Literal *known) {
  DType computed = base.dtype == Scalar::Float64 ? Scalar::Float64 : Scalar::Float32;
  Value x = cast(base, computed);
  if (known && known->real >= 0 && known->real <= MaxMultipliedFloatPower &&
      known->real == std::floor(known->real))
    return cast(multipliedOut(x, static_cast<uint64_t>(known->real)), base.dtype);
  Value y = known ? constant(*known, computed) : cast(exponent, computed);
  return cast(libraryCall(computed == Scalar::Float64 ? "__nv_pow" : "__nv_powf", {x, y}, computed),
              base.dtype);
}

Value integerPower(const Value &base, const Value &exponent) {
  DType dtype = base.dtype;
  if (std::optional<Literal> known = knownValue(exponent)) {
    if (known->integer < 0)
      throw Mistake("cannot raise ", base, " to the negative power ", *known,
                    "\nhelp: convert it with .to(tl.float32)");
    return multipliedOut(base, static_cast<uint64_t>(known->integer));
  }

  Value zero = integerConstant(0, dtype), one = integerConstant(1, dtype);
  Value product = one, square = base;
  for (unsigned bit = 0; bit < dtype.bits() - dtype.isSigned(); ++bit) {
    Value isSet = bitwiseAnd(exponent, shiftLeft(one, integerConstant(bit, dtype)));
    product = where(isSet, multiply(product, square), product);
    square = multiply(square, square);
  }
  if (!dtype.isSigned())
    return product;
  // The low bit has given 1 and -1 their sign. Any other base vanishes.
  Value vanishes = bitwiseAnd(compare(Relation::Less, exponent, zero),
                              compare(Relation::NotEqual, absolute(base), one));
  return where(vanishes, zero, product);
}

} // namespace

Value power(const Operand &base, const Operand &exponent) {
  auto [left, right] = promote(base, exponent);
  if (left.dtype.isFloat())
    return floatPower(left, right, exponent.literal());
  return sealed(integerPower(left, right));
}

} // namespace despina::frontend
