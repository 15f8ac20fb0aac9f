#include "support/IntervalArithmetic.h"

#include "support/Error.h"

#include <algorithm>

namespace despina {

namespace {

using Wide = __int128_t;

/// An interval of true results, before any wrap around.
struct WideInterval {
  Wide low;
  Wide high;
};

} // namespace

static WideInterval spanning(std::initializer_list<Wide> values) {
  return {std::min(values), std::max(values)};
}

static WideInterval quotient(WideInterval a, WideInterval b) {
  if (b.low > 0 || b.high < 0)
    return spanning({a.low / b.low, a.low / b.high, a.high / b.low, a.high / b.high});
  // The extremes come from dividing by 1 and by -1, where the divisor reaches them.
  Wide up = b.high > 0, down = b.low < 0;
  return spanning({0, a.low * up, a.high * up, -a.low * down, -a.high * down});
}

static WideInterval remainder(WideInterval a, WideInterval b) {
  WideInterval times = quotient(a, b);
  if (times.low == times.high && (times.low == 0 || b.low == b.high))
    return {a.low - times.low * b.low, a.high - times.low * b.low};
  WideInterval result = spanning({0, a.low, a.high});
  if (b.low <= 0 && b.high >= 0)
    return result;
  Wide largest = std::max(b.high, -b.low) - 1;
  return {std::max(result.low, -largest), std::min(result.high, largest)};
}

static WideInterval applyExactly(LaunchStep::Op op, WideInterval a, WideInterval b) {
  using enum LaunchStep::Op;
  switch (op) {
  case Between: // It is empty only for a loop that makes no trip, where any answer will do.
    return {a.low, std::max(a.low, b.high)};
  case Add:
    return {a.low + b.low, a.high + b.high};
  case Subtract:
    return {a.low - b.high, a.high - b.low};
  case Multiply:
    return spanning({a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high});
  case Divide:
    return quotient(a, b);
  case Remainder:
    return remainder(a, b);
  case Min:
    return {std::min(a.low, b.low), std::min(a.high, b.high)};
  case Max:
    return {std::max(a.low, b.low), std::max(a.high, b.high)};
  default:
    throw CompilerBug("this launch step takes no operands");
  }
}

Interval applyToIntervals(LaunchStep::Op op, Interval lhs, Interval rhs, unsigned bits) {
  WideInterval result = applyExactly(op, {lhs.low, lhs.high}, {rhs.low, rhs.high});
  Interval any = anyInteger(bits);
  if (result.low < any.low || result.high > any.high)
    return any;
  return {static_cast<int64_t>(result.low), static_cast<int64_t>(result.high)};
}

} // namespace despina
