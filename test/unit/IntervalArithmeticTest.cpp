#include "support/IntervalArithmetic.h"

#include <gtest/gtest.h>

#include <algorithm>

namespace despina {
namespace {

using enum LaunchStep::Op;

constexpr unsigned bits = 4;

int64_t wrapped(LaunchStep::Op op, int64_t a, int64_t b) {
  auto exact = [&]() -> int64_t {
    switch (op) {
    case Add:
      return a + b;
    case Subtract:
      return a - b;
    case Multiply:
      return a * b;
    case Divide:
      return b == 0 ? 0 : a / b;
    case Remainder:
      return b == 0 ? a : a % b;
    default:
      return op == Min ? std::min(a, b) : std::max(a, b);
    }
  };
  return exact() << (64 - bits) >> (64 - bits);
}

std::vector<Interval> allIntervals() {
  std::vector<Interval> intervals;
  Interval any = anyInteger(bits);
  for (int64_t low = any.low; low <= any.high; ++low)
    for (int64_t high = low; high <= any.high; ++high)
      intervals.push_back({low, high});
  return intervals;
}

bool holdsEveryResult(LaunchStep::Op op, Interval a, Interval b) {
  Interval bound = applyToIntervals(op, a, b, bits);
  for (int64_t x = a.low; x <= a.high; ++x)
    for (int64_t y = b.low; y <= b.high; ++y)
      if (wrapped(op, x, y) < bound.low || wrapped(op, x, y) > bound.high)
        return false;
  return true;
}

TEST(IntervalArithmetic, HoldsEveryResultOfEveryPairOfSmallIntervals) {
  std::vector<Interval> intervals = allIntervals();
  for (LaunchStep::Op op : {Add, Subtract, Multiply, Divide, Remainder, Min, Max})
    for (Interval a : intervals)
      for (Interval b : intervals)
        ASSERT_TRUE(holdsEveryResult(op, a, b)) << static_cast<int>(op) << " of " << a.low << ".."
                                                << a.high << " and " << b.low << ".." << b.high;
}

// Tensor maps take their extents and strides from such steps.
TEST(IntervalArithmetic, GivesOneNumberForTwoNumbers) {
  for (LaunchStep::Op op : {Add, Subtract, Multiply, Divide, Remainder, Min, Max})
    for (auto [a, b] : {std::pair(7, 3), {-7, 3}, {7, -3}, {2, 5}}) {
      Interval result = applyToIntervals(op, {a, a}, {b, b}, 32);
      EXPECT_EQ(result.low, result.high);
    }
}

TEST(IntervalArithmetic, KnowsNothingAfterAnOverflow) {
  Interval result = applyToIntervals(Multiply, {1, INT64_MAX}, {2, 2}, 64);
  EXPECT_EQ(result.low, INT64_MIN);
  EXPECT_EQ(result.high, INT64_MAX);
}

} // namespace
} // namespace despina
