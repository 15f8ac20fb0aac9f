// Raised accesses must do what the pointers did whenever their guards hold, and so must the tensor
// maps planned for them and the pointers that they are expanded back into.
#include "TileHarness.h"
#include "tile/analysis/TensorMaps.h"
#include "tile/analysis/Values.h"
#include "tile/passes/Passes.h"

#include <gtest/gtest.h>
#include <llvm/ADT/TypeSwitch.h>
#include <llvm/Support/FormatVariadic.h>

#include <random>

using namespace mlir;

namespace despina::test {
namespace {

/// Sums 4 by 8 tiles along their rows. The gaps take the row that is read, the load's mask and the
/// store's mask.
constexpr const char *tileSum = R"(
!R = tensor<4x1xi32>
!C = tensor<1x8xi32>
!I = tensor<4x8xi32>
!B = tensor<4x8xi1>
!V = tensor<4x8xi64>
!P = tensor<4x8x!tile.ptr<i64>>
func.func @sum(%in: !tile.ptr<i64> {{tile.divisibility = 16}, %out: !tile.ptr<i64> {{tile.divisibility = 16},
               %rows: i32, %columns: i32 {{tile.divisibility = 2}, %pitch: i32 {{tile.divisibility = 2},
               %shift: i32, %batch: i32 {{tile.divisibility = 2}) {{
  %c0 = arith.constant 0 : i32
  %c4 = arith.constant 4 : i32
  %c8 = arith.constant 8 : i32
  %pid = tile.program_id 0
  %iota4 = tile.iota : tensor<4xi32>
  %iota8 = tile.iota : tensor<8xi32>
  %down = tile.reshape %iota4 : tensor<4xi32> -> !R
  %across = tile.reshape %iota8 : tensor<8xi32> -> !C
  %i = tile.broadcast %down : !R -> !I
  %j = tile.broadcast %across : !C -> !I
  %top = arith.muli %pid, %c4 : i32
  %tops = tile.splat %top : !I
  %shifts = tile.splat %shift : !I
  %outRow = arith.addi %tops, %i : !I
  %row = arith.addi %outRow, %shifts : !I
  %limit = tile.splat %rows : !I
  %zeros = arith.constant dense<0> : !I
  %ones = arith.constant dense<1> : !I
  %always = arith.constant dense<true> : !B
  %below = arith.cmpi slt, %row, %limit : !I
  %notAbove = arith.cmpi sle, %row, %limit : !I
  %started = arith.cmpi sge, %row, %zeros : !I
  %between = arith.andi %started, %below : !B
  %wrapped = arith.remsi %row, %limit : !I
  %last = arith.subi %limit, %ones : !I
  %clamped = arith.minsi %row, %last : !I
  %chosen = arith.select %below, %row, %zeros : !B, !I
  %pitches = tile.splat %pitch : !I
  %line = arith.muli {0}, %pitches : !I
  %offsets = arith.addi %line, %j : !I
  %skip = arith.muli %pid, %batch : i32
  %base = tile.offset %in, %skip : !tile.ptr<i64>, i32
  %bases = tile.splat {3} : !P
  %first = tile.offset %bases, %offsets : !P, !I
  %nothing = arith.constant dense<0> : !V
  %fill = arith.constant dense<{4}> : !V
  %step = tile.splat %c8 : !I
  %sum:2 = scf.for %start = %c0 to %columns step %c8 iter_args(%total = %nothing, %pointers = %first) -> (!V, !P) : i32 {{
    %left = arith.subi %columns, %start : i32
    %lefts = tile.splat %left : !I
    %inRow = arith.cmpi slt, %j, %lefts : !I
    %mask = arith.andi %inRow, {1} : !B
    %x = tile.load %pointers mask %mask other %fill : !V
    %more = arith.addi %total, %x : !V
    %next = tile.offset %pointers, %step : !P, !I
    scf.yield %more, %next : !V, !P
  }
  %outLine = arith.muli %outRow, %step : !I
  %outOffsets = arith.addi %outLine, %j : !I
  %outs = tile.splat %out : !P
  %targets = tile.offset %outs, %outOffsets : !P, !I
  tile.store %targets, %sum#0 mask {2} : !V
  return
})";

tile::Module prepare(const char *row, const char *loadMask, const char *storeMask,
                     const char *base = "%in", int fill = 0) {
  tile::Module module = parseModule(llvm::formatv(tileSum, row, loadMask, storeMask, base, fill));
  for (auto pass : {tile::simplify, tile::scalarizeInduction, tile::simplify})
    pass(module.kernel());
  return module;
}

/// Returns how many loads were raised.
int raiseAll(tile::Module &module, tile::GuardBuilder &guards) {
  tile::raiseAccesses(module.kernel(), guards, /*allowsWindows=*/true,
                      [](Operation *) { return true; });
  module.verify("raising");
  int reads = 0;
  module.kernel().walk([&](tile::ReadOp) { ++reads; });
  return reads;
}

/// Gives the box the numbers that the launcher would put in its map, with every axis checked. The
/// axes that hold a distance join the base, as they do in the hardware.
template <typename BoxOp>
void useMap(BoxOp op, const tile::TensorMapPlan &plan, ArrayRef<Interval> steps) {
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  auto number = [&](uint32_t step, int64_t unit = 1) {
    return tile::integerConstant(builder, steps[step].high / unit, 64);
  };
  const TensorMapRecipe &map = plan.recipe;
  Value address = number(map.base);
  for (size_t axis = plan.axes.size(); axis < map.box.size(); ++axis) {
    Value distance =
        arith::MulIOp::create(builder, tile::resize(builder, plan.coordinates[axis], 64),
                              number(map.byteStrides[axis - 1]));
    address = arith::AddIOp::create(builder, address, distance);
  }
  op.getBaseMutable().assign(tile::PointerCastOp::create(builder, op.getBase().getType(), address));
  for (auto [axis, mapAxis] : llvm::enumerate(plan.axes)) {
    op.getOffsetsMutable()[axis].set(plan.coordinates[mapAxis]);
    op.getExtentsMutable()[axis].set(number(map.extents[mapAxis]));
    if (mapAxis != 0)
      op.getStridesMutable()[axis].set(number(map.byteStrides[mapAxis - 1], map.elementBytes));
  }
  op.setChecked(SmallVector<bool>(plan.axes.size(), true));
}

/// Returns whether the launch meets the maps' guards.
bool useMaps(tile::Module &module, tile::GuardBuilder &guards, const TileLaunch &launch) {
  module.kernel().walk([&](Operation *op) {
    llvm::TypeSwitch<Operation *>(op).Case<tile::ReadOp, tile::WriteOp>([&](auto box) {
      tile::TensorMapPlan plan = tile::planTensorMap(box, guards, /*allowsWindows=*/true);
      ASSERT_EQ(plan.refusal, nullptr) << plan.refusal->text;
      useMap(box, plan, launch.steps(guards.program()));
    });
  });
  return launch.meets(guards);
}

TEST(RaiseAccesses, KeepsMeaningWheneverItsGuardsHold) {
  std::mt19937 random(0);
  auto pick = [&]<typename T>(std::initializer_list<T> choices) {
    return choices.begin()[random() % choices.size()];
  };
  int throughMaps = 0;
  for (int trial = 0; trial < 600; ++trial) {
    auto masks = {"%always", "%below", "%below", "%notAbove", "%between"};
    tile::Module module = prepare(pick({"%row", "%wrapped", "%clamped", "%chosen"}), pick(masks),
                                  pick(masks), pick({"%in", "%base"}), pick({0, 0, 7}));
    TileLaunch launch({pick({1, 7, 12, 30}), pick({2, 8, 22}), pick({24, 24, 4, 0, -24}),
                       pick({0, 0, 3, -2}), pick({0, 500, -500})},
                      3);
    SCOPED_TRACE("trial " + std::to_string(trial) + "\n" + module.print());
    std::vector<int64_t> expected = launch.run(module);

    tile::GuardBuilder guards(true);
    if (raiseAll(module, guards) == 0 || !launch.meets(guards))
      continue;
    ASSERT_TRUE(launch.run(module) == expected) << module.print();

    tile::Module expanded = parseModule(module.print());
    tile::expandBoxes(expanded.kernel());
    tile::simplify(expanded.kernel());
    ASSERT_TRUE(launch.run(expanded) == expected) << expanded.print();

    if (!useMaps(module, guards, launch))
      continue;
    ASSERT_TRUE(launch.run(module) == expected) << module.print();
    ++throughMaps;
  }
  EXPECT_GT(throughMaps, 100);
}

TEST(RaiseAccesses, DropsAWrapOnlyIfTheStoreHasTheSameBound) {
  for (const char *row : {"%wrapped", "%clamped", "%chosen"})
    for (auto [storeMask, reads] : {std::pair("%below", 1), {"%notAbove", 0}, {"%always", 0}}) {
      tile::Module module = prepare(row, "%always", storeMask);
      tile::GuardBuilder guards(true);
      EXPECT_EQ(raiseAll(module, guards), reads) << row << " stored under " << storeMask;
    }
}

TEST(RaiseAccesses, GuardsAgainstOverflowAndNegativeStarts) {
  tile::Module module = prepare("%row", "%below", "%always");
  tile::GuardBuilder guards(true);
  ASSERT_EQ(raiseAll(module, guards), 1);
  EXPECT_TRUE(TileLaunch({4000, 4000, 4000, 0, 0}, 1000).meets(guards));
  EXPECT_FALSE(TileLaunch({4000, 4000, 1 << 20, 0, 0}, 1000).meets(guards));
  EXPECT_FALSE(TileLaunch({4000, 4000, 4000, -1, 0}, 1000).meets(guards));
}

} // namespace
} // namespace despina::test
