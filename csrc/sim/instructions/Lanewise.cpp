#include "sim/instructions/Lanewise.h"

#include <cfenv>
#include <cmath>

namespace despina::sim {

static constexpr unsigned maxArity = 4;

FloatOptions FloatOptions::take(Decoder &decoder) {
  return {decoder.rounding().value_or(RoundingMode::NearestEven),
          decoder.has("satfinite") ? OnOverflow::Saturate : OnOverflow::Infinity,
          decoder.has("ftz"), decoder.has("sat"), decoder.has("relu")};
}

Lanes unpack(const Warp &warp, Source source, Type type, unsigned part) {
  Lanes values = warp.read(source);
  if (type.count > 1) {
    const Source element{source.slot, uint8_t(type.bits), type.isSigned()};
    for (uint64_t &value : values)
      value = element.extract(value >> part * type.bits);
  }
  return values;
}

FloatLanes unpackFloats(const Warp &warp, Source source, Type type, unsigned part, bool flush) {
  const Lanes &raw = warp.registers[source.slot];
  FloatLanes values;
  for (unsigned lane = 0; lane < warpSize; ++lane)
    values[lane] = toDouble(raw[lane] >> part * type.bits, type);
  if (flush)
    for (double &value : values)
      value = flushSubnormal(value, type);
  return values;
}

void pack(Lanes &registers, const Lanes &values, Type type, unsigned part) {
  for (unsigned lane = 0; lane < warpSize; ++lane)
    registers[lane] |= (values[lane] & lowBits(type.bits)) << part * type.bits;
}

void packFloats(Lanes &registers, FloatLanes values, Type type, unsigned part,
                const FloatOptions &options) {
  if (options.saturate)
    for (double &value : values)
      value = value > 0 ? std::min(value, 1.0) : 0.0;
  if (options.relu)
    for (double &value : values)
      value = value <= 0 ? 0.0 : value;
  Lanes bits;
  if (type.element() == f32 && options.rounding == RoundingMode::NearestEven)
    for (unsigned lane = 0; lane < warpSize; ++lane)
      bits[lane] =
          std::isnan(values[lane]) ? INT32_MAX : std::bit_cast<uint32_t>(float(values[lane]));
  else
    for (unsigned lane = 0; lane < warpSize; ++lane)
      bits[lane] = fromDouble(values[lane], type.element(), options.rounding, options.overflow);
  if (options.flush)
    for (uint64_t &value : bits)
      if (flushSubnormal(toDouble(value, type), type) == 0)
        value &= ~lowBits(type.bits - 1);
  pack(registers, bits, type, part);
}

Action integerAction(Decoder &decoder, Type type, std::vector<Type> types,
                     std::function<void(const Lanes *, Lanes &)> compute) {
  const Slot result = decoder.result(0);
  std::vector<Source> sources;
  for (const Type &operand : types)
    sources.push_back(decoder.source(sources.size() + 1, operand));
  return [=, types = std::move(types), compute = std::move(compute)](Warp &warp, LaneMask active) {
    Lanes operands[maxArity], values, packed{};
    for (unsigned part = 0; part < type.count; ++part) {
      for (size_t index = 0; index < sources.size(); ++index)
        operands[index] = unpack(warp, sources[index], types[index], part);
      compute(operands, values);
      if (type.count > 1)
        pack(packed, values, type, part);
    }
    warp.write(result, type.count > 1 ? packed : values, active);
  };
}

Action floatAction(Decoder &decoder, Type type, unsigned arity, FloatOptions options,
                   std::function<void(const FloatLanes *, FloatLanes &)> compute) {
  // From sm_100 on, all but the last operand of a sum or an fma may be of 16 bits.
  std::vector<Type> types(arity, type);
  if (type == f32 && decoder.is({"add", "sub", "fma"}) && decoder.mentionsFloat()) {
    decoder.needsArch(100);
    std::fill_n(types.begin(), arity - 1, decoder.type());
  }
  if (type.element() == f32 && type.count > 1)
    decoder.needsArch(100);
  if (!type.isFloat() || type.bits < 16 || options.rounding == RoundingMode::NearestAway)
    decoder.reject("the instruction does not have this form");
  const Slot result = decoder.result(0);
  std::vector<Source> sources;
  while (sources.size() < arity)
    sources.push_back(decoder.source(sources.size() + 1, types[sources.size()]));
  const int hostRounding =
      std::array{FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD}[size_t(options.rounding)];
  return [=, compute = std::move(compute)](Warp &warp, LaneMask active) {
    FloatLanes operands[maxArity], values;
    Lanes packed{};
    for (unsigned part = 0; part < type.count; ++part) {
      for (size_t index = 0; index < sources.size(); ++index)
        operands[index] = unpackFloats(warp, sources[index], types[index], part, options.flush);
      // The indirect call keeps the arithmetic between the two changes of mode.
      if (hostRounding != FE_TONEAREST)
        std::fesetround(hostRounding);
      compute(operands, values);
      if (hostRounding != FE_TONEAREST)
        std::fesetround(FE_TONEAREST);
      packFloats(packed, values, type, part, options);
    }
    warp.write(result, packed, active);
  };
}

} // namespace despina::sim
