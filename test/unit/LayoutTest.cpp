// The layout algebra, against hardware tables and against brute force.
#include "gpu/layout/Coalescing.h"
#include "gpu/layout/Exchange.h"
#include "gpu/layout/Fragments.h"
#include "gpu/layout/Swizzle.h"
#include "gpu/layout/Transfer.h"
#include "support/Error.h"

#include <gtest/gtest.h>

#include <random>
#include <set>

using namespace despina::gpu;

namespace {

LinearMap randomPermutation(std::mt19937 &random, unsigned bits) {
  LinearMap::Basis images(LinearMap::identity(bits).images());
  std::shuffle(images.begin(), images.end(), random);
  return LinearMap(images);
}

uint32_t elementOf(const Layout &layout, unsigned thread, unsigned index) {
  return layout.threads()(thread) ^ layout.registers()(index);
}

TEST(LinearMap, InverseUndoesAnyOneToOneMap) {
  std::mt19937 random(1);
  for (unsigned tried = 0; tried < 200; ++tried) {
    LinearMap map;
    while (map.bits() < 7)
      map.append(random() % 128);
    std::set<uint32_t> outputs;
    for (uint32_t input = 0; input < map.size(); ++input)
      outputs.insert(map(input));
    EXPECT_EQ(outputs.size(), 1U << map.rank());
    if (map.rank() == map.bits())
      EXPECT_EQ(map.then(map.inverse()), LinearMap::identity(7));
    else
      EXPECT_THROW(map.inverse(), despina::CompilerBug);
  }
}

TEST(Axes, UnpermuteFindsEachElementsSource) {
  Axes source({2, 4, 8}), result({8, 2, 4});
  LinearMap map = source.unpermute({2, 0, 1});
  for (uint32_t element = 0; element < 64; ++element)
    EXPECT_EQ(map(element), source.at(2, result.coordinate(element, 0)) |
                                source.at(0, result.coordinate(element, 1)) |
                                source.at(1, result.coordinate(element, 2)));
}

TEST(Layout, BlockedHoldsEveryElementEquallyOften) {
  std::mt19937 random(2);
  for (unsigned bits = 0; bits < 12; ++bits) {
    Layout layout = Layout::blocked(randomPermutation(random, bits), 8, 4);
    std::vector<unsigned> holders(1U << bits);
    for (unsigned thread = 0; thread < 128; ++thread) {
      for (unsigned index = 0; index < layout.numRegisters(); ++index) {
        ++holders[elementOf(layout, thread, index)];
        EXPECT_EQ(layout.registerOf(elementOf(layout, thread, index)), index);
      }
    }
    EXPECT_EQ(holders, std::vector<unsigned>(1U << bits, std::max(128U >> bits, 1U)));
  }
}

// PTX ISA, "Register Fragment for wgmma.mma_async.m64nNk16".
TEST(Fragments, AccumulatorFollowsTheHardwareTable) {
  Layout layout = accumulatorByRows(Axes({64, 32}), 4);
  for (unsigned thread = 0; thread < 128; ++thread) {
    for (unsigned value = 0; value < 16; ++value) {
      unsigned row = 16 * (thread / 32) + thread % 32 / 4 + 8 * (value / 2 % 2);
      unsigned column = 2 * (thread % 4) + value % 2 + 8 * (value / 4);
      unsigned element = row * 32 + column;
      EXPECT_EQ(elementOf(layout, thread, layout.registerOf(element)), element);
    }
  }
}

TEST(Fragments, OnlyA16BitAccumulatorIsAlreadyALeftOperand) {
  Axes scores({128, 64}), output({128, 128});
  Layout accumulator = accumulatorByRows(output, 8);
  for (unsigned bytes : {1, 2, 4})
    EXPECT_EQ(operandFragments(Side::Left, accumulator, output, scores, bytes) ==
                  accumulatorByRows(scores, 8),
              bytes == 2);
}

TEST(Swizzle, MatchesTheAddressBitsThatTheHardwareXors) {
  Axes axes({16, 128});
  LinearMap offsets = swizzledOffsets(axes, {1, 0}, 2);
  for (uint32_t row = 0; row < 16; ++row) {
    for (uint32_t column = 0; column < 128; ++column) {
      uint32_t plain = column / 64 * 2048 + row * 128 + column % 64 * 2;
      EXPECT_EQ(2 * offsets(row * 128 + column), plain ^ (plain >> 7 & 7) << 4);
    }
  }
}

TEST(Swizzle, OnlySixteenBitOperandsMayBeTransposed) {
  Axes axes({64, 256});
  EXPECT_FALSE(describeMatrix(axes, swizzledOffsets(axes, {1, 0}, 4), 0, 4));
  MatrixDescriptor matrix =
      describeMatrix(axes, swizzledOffsets(axes, {1, 0}, 2), 0, 2).value_or(MatrixDescriptor());
  EXPECT_TRUE(matrix.transposed);
  EXPECT_EQ(matrix.bits, uint64_t(8192 / 16) << 16 | uint64_t(1024 / 16) << 32 | uint64_t(1) << 62);
}

TEST(Transfer, OperandsLoadAsMatricesWithoutConflicts) {
  Axes result({64, 64}), operand({64, 64});
  Layout right = operandFragments(Side::Right, accumulatorByBlocks(result, 4), result, operand, 2);
  for (int32_t inner : {0, 1}) {
    Transfer transfer =
        planTransfer(right, swizzledOffsets(operand, {inner, 1 - inner}, 2), 2, true);
    EXPECT_EQ(transfer.kind, inner ? Transfer::Kind::TransposedMatrix : Transfer::Kind::Matrix);
    EXPECT_EQ(transfer.cost, right.numRegisters() / 8 * 5);
  }
}

TEST(Exchange, GivesEveryElementOfAPieceItsOwnPlace) {
  std::mt19937 random(3);
  for (unsigned tried = 0; tried < 500; ++tried) {
    unsigned bits = random() % 16, bytes = 1U << random() % 4;
    auto pick = [&] {
      return Layout::blocked(randomPermutation(random, bits), 1U << random() % 4, 4);
    };
    Layout from = pick(), to = pick();
    Exchange exchange = planExchange(from, to, bytes, true);
    EXPECT_EQ(exchange.offsets.rank(), exchange.piece.bits());
    EXPECT_EQ((exchange.offsets.outputMask() + 1) * bytes << exchange.areas.rank(), exchange.bytes);
    EXPECT_EQ(exchange.piece.joined(exchange.sent).rank(), bits);
    EXPECT_LE(exchange.bytes, 32 * 1024U);
  }
}

TEST(Exchange, AnAccumulatorLeavesThroughItsOwnWarp) {
  Axes axes({128, 256});
  Layout accumulator = accumulatorByRows(axes, 8);
  MemoryPattern rows{axes.inOrder({1, 0}), 256, 8, 2};
  EXPECT_FALSE(rows.suits(accumulator));
  Layout coalesced = rows.layoutNear(accumulator);
  EXPECT_TRUE(rows.suits(coalesced));
  Exchange exchange = planExchange(accumulator, coalesced, 2, true);
  EXPECT_TRUE(exchange.withinWarps);
  EXPECT_EQ(exchange.bytes, 16 * 1024U);
  for (const Layout &side : {exchange.from, exchange.to})
    EXPECT_EQ(planTransfer(side, exchange.offsets, 2, true).cost, side.numRegisters() / 8 * 5);
}

} // namespace
