// Each works in long double, whose extra bits and range absorb the simplicity of its method.
#include "support/SpecialFunctions.h"

#include <cmath>
#include <numbers>

namespace despina {

static constexpr long double pi = std::numbers::pi_v<long double>;

double sinPi(double x) {
  // Reflecting into [-1/2, 1/2] is exact, and keeps the zeros at the integers.
  double turn = std::remainder(x, 2.0);
  if (std::abs(turn) > 0.5)
    turn = std::copysign(1.0, turn) - turn;
  return turn == 0 ? std::copysign(0.0, x) : static_cast<double>(std::sin(pi * turn));
}

double cosPi(double x) {
  return static_cast<double>(std::sin(pi * (0.5L - std::abs(std::remainder(x, 2.0)))));
}

double scaledErfc(double x) {
  long double wide = x;
  if (!(x > 25))
    return static_cast<double>(std::exp(wide * wide) * std::erfc(wide));
  long double sum = 1, term = 1;
  for (int n = 1; n < 12; ++n) // The asymptotic series.
    sum += term *= -(2 * n - 1) / (2 * wide * wide);
  return static_cast<double>(sum / (wide * std::sqrt(pi)));
}

double inverseErfc(double y) {
  if (!(y > 0 && y <= 2))
    return y == 0 ? HUGE_VAL : NAN;
  if (y > 1.5)
    return -inverseErfc(2 - y);
  if (y >= 0.5)
    return inverseErf(1 - y);
  // Newton's method on the logarithm, which is concave, so the steps cannot diverge.
  long double target = std::log(static_cast<long double>(y)), x = std::sqrt(-target);
  for (int round = 0; round < 8; ++round) {
    long double value = std::erfc(x);
    x += (std::log(value) - target) * value * std::exp(x * x) * std::sqrt(pi) / 2;
  }
  return static_cast<double>(x);
}

double inverseErf(double y) {
  if (std::abs(y) > 0.5)
    return std::copysign(inverseErfc(1 - std::abs(y)), y);
  long double x = y * std::sqrt(pi) / 2;
  for (int round = 0; round < 5; ++round) // Newton's method.
    x -= (std::erf(x) - y) * std::exp(x * x) * std::sqrt(pi) / 2;
  return static_cast<double>(x);
}

/// The power series, whose terms all have one sign. Past 1000 the sum overflows a double anyway.
static double besselI(int order, double x) {
  long double half = std::abs(x) > 1000 ? std::copysign(500.0, x) : x / 2;
  long double term = order == 0 ? 1 : half, sum = term;
  for (int n = 1; std::abs(term) > std::abs(sum) * 1e-20L; ++n)
    sum += term *= half * half / (n * (n + order));
  return order == 0 && std::isnan(x) ? x : static_cast<double>(sum);
}

double besselI0(double x) { return besselI(0, x); }
double besselI1(double x) { return besselI(1, x); }

} // namespace despina
