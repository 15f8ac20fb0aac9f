// cvt and cvt.pack (ISA 9.7.9.21, 9.7.9.22).
#include "sim/instructions/Lanewise.h"

#include <cmath>

namespace despina::sim {
namespace {

using Exact = __int128;
using IntegerRounding = double (*)(double);

/// A register wider than the type receives the value extended by the type's sign.
uint64_t extendAs(Type type, uint64_t value) {
  return Source{noSlot, uint8_t(type.bits), type.isSigned()}.extract(value);
}

Exact exactly(uint64_t value, Type type) { return type.isSigned() ? Exact(int64_t(value)) : value; }

uint64_t clampTo(Type type, Exact value) {
  const Exact greatest = lowBits(type.bits - type.isSigned());
  return std::clamp<Exact>(value, type.isSigned() ? -greatest - 1 : 0, greatest);
}

IntegerRounding takeIntegerRounding(Decoder &decoder) {
  static constexpr IntegerRounding roundings[] = {std::nearbyint, std::trunc, std::floor,
                                                  std::ceil};
  const std::optional<unsigned> index = decoder.find({"rni", "rzi", "rmi", "rpi"});
  return index ? roundings[*index] : nullptr;
}

Action integerToInteger(Decoder &decoder, Type to, Type from) {
  return integerOp(decoder, to, {from}, [=, saturates = decoder.has("sat")](uint64_t a) {
    return saturates ? clampTo(to, exactly(a, from)) : extendAs(to, a);
  });
}

Action floatToInteger(Decoder &decoder, Type to, Type from) {
  const IntegerRounding round = takeIntegerRounding(decoder);
  if (!round)
    decoder.reject("a conversion to an integer must say how it rounds");
  decoder.ignore({"sat"});
  const uint64_t ofNan = from == f64 || to.bits == 64 ? extendAs(to, ~lowBits(to.bits - 1)) : 0;
  return integerOp(decoder, to, {from}, [=, flush = decoder.has("ftz")](uint64_t bits) {
    const double a = toDouble(bits, from);
    if (std::isnan(a))
      return ofNan;
    return clampTo(to,
                   Exact(std::clamp(round(flush ? flushSubnormal(a, from) : a), -0x1p65, 0x1p65)));
  });
}

/// A double that rounds to `to` as the integer would.
double widen(uint64_t value, Type from, Type to, RoundingMode rounding) {
  const Exact exact = exactly(value, from);
  if (to != f64)
    return integerForEncoding(exact < 0 ? -value : value, exact < 0);
  const double nearest = exact;
  const bool down =
      rounding == RoundingMode::Down || (rounding == RoundingMode::TowardZero && exact > 0);
  if (rounding == RoundingMode::NearestEven ||
      (down ? Exact(nearest) <= exact : Exact(nearest) >= exact))
    return nearest;
  return std::nextafter(nearest, down ? -INFINITY : INFINITY);
}

/// A packed result comes from a packed operand, or from two operands with the upper half first.
Action toFloat(Decoder &decoder, Type to, Type from) {
  if (to.bits == 8 || from.bits * from.isFloat() == 8)
    decoder.needsArch(89);
  if (to.isMicroscaling() || from.isMicroscaling())
    decoder.needsFamily(std::max(decoder.module.arch, 100u));
  FloatOptions options = FloatOptions::take(decoder);
  const IntegerRounding round = takeIntegerRounding(decoder);
  const bool flushesOperand = options.flush && from == f32;
  options.flush &= to == f32;
  const Slot result = decoder.result(0);
  const Source high = decoder.source(1, from);
  const Source low = to.count > from.count ? decoder.source(2, from) : high;
  return [=](Warp &warp, LaneMask active) {
    Lanes packed{};
    for (unsigned part = 0; part < to.count; ++part) {
      FloatLanes values;
      if (from.isFloat())
        values = unpackFloats(warp, part ? high : low, from, part % from.count, flushesOperand);
      else
        for (unsigned lane = 0; lane < warpSize; ++lane)
          values[lane] = widen(warp.read(low, lane), from, to, options.rounding);
      if (round)
        std::ranges::transform(values, values.begin(), round);
      packFloats(packed, values, to, part, options);
    }
    warp.write(result, packed, active);
  };
}

Action packSaturated(Decoder &decoder) {
  decoder.expect({"sat"});
  const Type to = decoder.type();
  decoder.expect({"s32"});
  const auto pair = [to](uint64_t a, uint64_t b) {
    return (clampTo(to, int64_t(a)) & lowBits(to.bits)) << to.bits % 64 |
           (clampTo(to, int64_t(b)) & lowBits(to.bits));
  };
  if (!decoder.has("b32"))
    return integerOp(decoder, u32, {s32, s32}, pair);
  return integerOp(decoder, u32, {s32, s32, u32}, [pair](uint64_t a, uint64_t b, uint64_t rest) {
    return rest << 16 | pair(a, b);
  });
}

} // namespace

Action decodeConvert(Decoder &decoder) {
  if (!decoder.is("cvt"))
    return {};
  if (decoder.has("pack"))
    return packSaturated(decoder);
  const Type to = decoder.type(), from = decoder.type();
  if (to.isFloat())
    return toFloat(decoder, to, from);
  return from.isFloat() ? floatToInteger(decoder, to, from) : integerToInteger(decoder, to, from);
}

} // namespace despina::sim
