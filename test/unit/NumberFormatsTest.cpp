// Every value of the narrow formats, and every point at which rounding changes its mind.
#include "support/NumberFormats.h"

#include <gtest/gtest.h>

#include <cmath>

namespace despina {
namespace {

using enum RoundingMode;

TEST(NumberFormats, RoundsBetweenEveryPairOfNeighbours) {
  for (const FloatFormat format : {formatF16, formatBf16, formatE5M2, formatE4M3}) {
    const uint32_t sign = 1u << (format.exponentBits + format.fractionBits);
    for (uint32_t bits = 0; std::isfinite(decodeFloat(bits + 1, format)); ++bits) {
      const double low = decodeFloat(bits, format), high = decodeFloat(bits + 1, format);
      const double tie = (low + high) / 2;
      ASSERT_EQ(encodeFloat(low, format, Up), bits);
      ASSERT_EQ(encodeFloat(tie, format), bits + bits % 2);
      ASSERT_EQ(encodeFloat(std::nextafter(tie, low), format), bits);
      ASSERT_EQ(encodeFloat(std::nextafter(tie, high), format), bits + 1);
      ASSERT_EQ(encodeFloat(tie, format, NearestAway), bits + 1);
      ASSERT_EQ(encodeFloat(std::nextafter(high, low), format, TowardZero), bits);
      ASSERT_EQ(encodeFloat(-std::nextafter(low, high), format, Down), sign | (bits + 1));
    }
  }
}

TEST(NumberFormats, DecodesTheEndsOfEachRange) {
  EXPECT_EQ(decodeFloat(0x0001, formatF16), 0x1p-24f);
  EXPECT_EQ(decodeFloat(0xfbff, formatF16), -65504.0f);
  EXPECT_EQ(decodeFloat(0x01, formatE4M3), 0x1p-9f);
  EXPECT_EQ(decodeFloat(0x7e, formatE4M3), 448.0f);
  EXPECT_EQ(decodeFloat(0x7c, formatE5M2), INFINITY);
  EXPECT_TRUE(std::isnan(decodeFloat(0xff, formatE4M3)));
}

TEST(NumberFormats, OverflowsAsAsked) {
  EXPECT_EQ(encodeFloat(65520, formatF16), 0x7c00u);
  EXPECT_EQ(encodeFloat(1e300, formatF16, TowardZero), 0x7bffu);
  EXPECT_EQ(encodeFloat(INFINITY, formatF16, TowardZero), 0x7c00u);
  EXPECT_EQ(encodeFloat(480, formatE4M3), 0x7fu);
  EXPECT_EQ(encodeFloat(-INFINITY, formatE4M3, NearestEven, OnOverflow::Saturate), 0xfeu);
}

TEST(NumberFormats, RoundsWideIntegersOnce) {
  const uint64_t justPastTie = (uint64_t{1} << 63) + (uint64_t{1} << 55) + 1;
  EXPECT_EQ(encodeFloat(integerForEncoding(justPastTie, true), formatBf16), 0xdf01u);
}

} // namespace
} // namespace despina
