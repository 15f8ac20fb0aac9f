// Floating-point arithmetic in every precision (ISA 9.7.3, 9.7.4).
//
// The approximate instructions return the correctly rounded value, which is within their bounds.
#include "sim/instructions/Lanewise.h"

#include <cmath>

namespace despina::sim {
namespace {

/// a * b + c for floats of 16 bits, as a double that rounds to the same 16 bits as the exact
/// value: an inexact sum gets an odd last bit, so that it cannot pass for a tie.
double halfFma(double a, double b, double c) {
  const double product = a * b, sum = product + c;
  const double fromC = sum - product;
  const double error = (product - (sum - fromC)) + (c - fromC);
  if (!std::isfinite(sum) || error == 0 || (std::bit_cast<uint64_t>(sum) & 1))
    return sum;
  return std::nextafter(sum, error * INFINITY);
}

Action fusedMultiplyAdd(Decoder &decoder, Type type, FloatOptions options) {
  if (type == f64)
    return floatOp<3>(decoder, type, options,
                      [](double a, double b, double c) { return std::fma(a, b, c); });
  if (type.element() == f32)
    return floatOp<3>(decoder, type, options,
                      [](float a, float b, float c) { return std::fma(a, b, c); });
  return floatOp<3>(decoder, type, options, halfFma);
}

Action divide(Decoder &decoder, Type type, FloatOptions options) {
  decoder.ignore({"full"});
  // div.approx multiplies by a reciprocal, which is zero when it would be subnormal.
  return floatOp<2>(
      decoder, type, options, [approximate = decoder.has("approx")](double a, double b) {
        return approximate && std::fabs(b) > 0x1p126 ? a * std::copysign(0.0, b) : a / b;
      });
}

Action minOrMax(Decoder &decoder, Type type, FloatOptions options) {
  const bool least = decoder.is("min"), keepsNan = decoder.has("NaN");
  if (decoder.operandCount() == 4 && type == f32) {
    decoder.needsArch(100);
    return floatOp<3>(
        decoder, type, options, [=, absolute = decoder.has("abs")](double a, double b, double c) {
          const auto seen = [&](double value) { return absolute ? std::fabs(value) : value; };
          return extreme(extreme(seen(a), seen(b), least, keepsNan), seen(c), least, keepsNan);
        });
  }
  const bool xorSign = decoder.has("xorsign") && decoder.has("abs");
  return floatOp<2>(decoder, type, options, [=](double a, double b) {
    const double sign = std::signbit(a) == std::signbit(b) ? 1 : -1;
    return xorSign ? sign * extreme(std::fabs(a), std::fabs(b), least, keepsNan)
                   : extreme(a, b, least, keepsNan);
  });
}

/// The gross approximations of doubles see and give only the upper 32 bits.
double upperWord(double value) {
  return std::bit_cast<double>(std::bit_cast<uint64_t>(value) & ~lowBits(32));
}

Action function(Decoder &decoder, double (*evaluate)(double)) {
  const Type type = decoder.type();
  const FloatOptions options = FloatOptions::take(decoder);
  const bool gross = decoder.has("approx") && type == f64 && options.flush;
  return floatOp<1>(decoder, type, options, [=](double a) {
    return gross ? upperWord(evaluate(upperWord(a))) : evaluate(a);
  });
}

Action classify(Decoder &decoder) {
  const unsigned test =
      decoder.choose({"finite", "infinite", "number", "notanumber", "normal", "subnormal"});
  const Type type = decoder.type();
  return integerOp(decoder, pred, {type}, [=](uint64_t bits) {
    const double a = toDouble(bits, type);
    const bool subnormal = a != 0 && flushSubnormal(a, type) == 0;
    // Before glibc 2.23, isinf and isnan give an int.
    const bool infinite = std::isinf(a), notANumber = std::isnan(a);
    return std::array{
        std::isfinite(a), infinite, !notANumber, notANumber, std::isfinite(a) && !subnormal,
        subnormal}[test];
  });
}

Action copySign(Decoder &decoder) {
  const Type type = decoder.type();
  return integerOp(
      decoder, type, {type, type},
      [rest = lowBits(type.bits - 1)](uint64_t a, uint64_t b) { return (a & ~rest) | (b & rest); });
}

} // namespace

Action decodeFloatArithmetic(Decoder &decoder) {
  static constexpr std::pair<std::string_view, double (*)(double)> functions[] = {
      {"neg", [](double a) { return -a; }},
      {"abs", [](double a) { return std::fabs(a); }},
      {"rcp", [](double a) { return 1 / a; }},
      {"sqrt", [](double a) { return std::sqrt(a); }},
      {"rsqrt", [](double a) { return 1 / std::sqrt(a); }},
      {"sin", [](double a) { return std::sin(a); }},
      {"cos", [](double a) { return std::cos(a); }},
      {"lg2", [](double a) { return std::log2(a); }},
      {"ex2", [](double a) { return std::exp2(a); }},
      {"tanh", [](double a) { return std::tanh(a); }}};
  for (const auto &[name, evaluate] : functions)
    if (decoder.is(name))
      return function(decoder, evaluate);
  if (decoder.is("testp"))
    return classify(decoder);
  if (decoder.is("copysign"))
    return copySign(decoder);
  if (!decoder.is({"add", "sub", "mul", "fma", "mad", "div", "min", "max"}))
    return {};

  const Type type = decoder.type();
  const FloatOptions options = FloatOptions::take(decoder);
  if (type.element() == bf16 && decoder.is({"add", "sub", "mul"}))
    decoder.needsArch(90);
  if (decoder.is("add"))
    return floatOp<2>(decoder, type, options, std::plus<double>());
  if (decoder.is("sub"))
    return floatOp<2>(decoder, type, options, std::minus<double>());
  if (decoder.is("mul"))
    return floatOp<2>(decoder, type, options, std::multiplies<double>());
  if (decoder.is("div"))
    return divide(decoder, type, options);
  if (decoder.is({"min", "max"}))
    return minOrMax(decoder, type, options);
  return fusedMultiplyAdd(decoder, type, options);
}

} // namespace despina::sim
