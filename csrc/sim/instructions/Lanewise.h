// Instructions in which each lane computes a result from its own operands.
//
// Integers of every width are computed in 64 bits, and floats as doubles, so that an operation is
// written once. Rounding a sum, product, quotient or root twice is harmless when the first result
// has over twice the bits of the second.
#pragma once

#include "sim/instructions/Decoder.h"
#include "sim/machine/Warp.h"

#include <cmath>

namespace despina::sim {

using FloatLanes = std::array<double, warpSize>;

/// The modifiers that float instructions share.
struct FloatOptions {
  RoundingMode rounding = RoundingMode::NearestEven;
  OnOverflow overflow = OnOverflow::Infinity;
  bool flush = false;    ///< .ftz
  bool saturate = false; ///< .sat
  bool relu = false;

  static FloatOptions take(Decoder &decoder);
};

/// Element `part` of each lane's register, extended to 64 bits.
Lanes unpack(const Warp &warp, Source source, Type type, unsigned part);
FloatLanes unpackFloats(const Warp &warp, Source source, Type type, unsigned part, bool flush);
/// Adds element `part` to registers that start out as zero.
void pack(Lanes &registers, const Lanes &values, Type type, unsigned part);
void packFloats(Lanes &registers, FloatLanes values, Type type, unsigned part,
                const FloatOptions &options);

/// The lesser or the greater, with -0 below +0. A NaN loses unless it is to be kept.
inline double extreme(double a, double b, bool least, bool keepsNan) {
  if (keepsNan && std::isunordered(a, b))
    return NAN;
  const bool aIsLess = a < b || (a == b && std::signbit(a));
  return std::isnan(a) ? b : std::isnan(b) || aIsLess == least ? a : b;
}

/// Operand 0 is the result, and the operands after it have the given types.
Action integerAction(Decoder &decoder, Type result, std::vector<Type> operands,
                     std::function<void(const Lanes *operands, Lanes &result)> compute);
Action floatAction(Decoder &decoder, Type type, unsigned arity, FloatOptions options,
                   std::function<void(const FloatLanes *operands, FloatLanes &result)> compute);

template <size_t Arity>
auto overLanes(auto operation) {
  return [operation](const auto *__restrict operands, auto &result) {
    for (unsigned lane = 0; lane < warpSize; ++lane)
      [&]<size_t... I>(std::index_sequence<I...>) {
        result[lane] = operation(operands[I][lane]...);
      }(std::make_index_sequence<Arity>());
  };
}

/// `operation` takes each operand as a uint64_t, extended as its type says.
template <size_t Arity>
Action integerOp(Decoder &decoder, Type result, const Type (&operands)[Arity], auto operation) {
  return integerAction(decoder, result, {operands, operands + Arity}, overLanes<Arity>(operation));
}

template <size_t Arity>
Action floatOp(Decoder &decoder, Type type, FloatOptions options, auto operation) {
  return floatAction(decoder, type, Arity, options, overLanes<Arity>(operation));
}

} // namespace despina::sim
