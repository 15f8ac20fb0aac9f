// What the compiler asks the launcher to check: no more than it needs, and true of usual launches.
#include "TileHarness.h"
#include "tile/analysis/Accesses.h"
#include "tile/analysis/Effects.h"
#include "tile/analysis/ParameterEffects.h"

#include <gtest/gtest.h>

namespace despina::test {
namespace {

/// Loads `in[(first + i) % n]`, and `in[(second + i) % n * n]`, which no guard could widen.
constexpr const char *twoRemainders = R"(
!I = tensor<16xi32>
!P = tensor<16x!tile.ptr<i64>>
func.func @wrap(%in: !tile.ptr<i64> {tile.divisibility = 16}, %out: !tile.ptr<i64>, %n: i32 {tile.divisibility = 16},
                %first: i32 {tile.divisibility = 16}, %second: i32 {tile.divisibility = 16}) {
  %i = tile.iota : !I
  %ns = tile.splat %n : !I
  %ins = tile.splat %in : !P
  %firsts = tile.splat %first : !I
  %column = arith.addi %firsts, %i : !I
  %near = arith.remsi %column, %ns : !I
  %a = tile.offset %ins, %near : !P, !I
  %x = tile.load %a : tensor<16xi64>
  %seconds = tile.splat %second : !I
  %row = arith.addi %seconds, %i : !I
  %wrapped = arith.remsi %row, %ns : !I
  %far = arith.muli %wrapped, %ns : !I
  %b = tile.offset %ins, %far : !P, !I
  %y = tile.load %b : tensor<16xi64>
  return
})";

TEST(Guards, OnlyAnAssumptionThatWidensAnAccessIsChecked) {
  tile::Module module = parseModule(twoRemainders);
  tile::GuardBuilder guards(true);
  tile::annotateAccesses(module.kernel(), guards);
  EXPECT_TRUE(TileLaunch({32, 16, -16}).meets(guards));
  EXPECT_FALSE(TileLaunch({32, -16, 16}).meets(guards));
}

TEST(Guards, FinishKeepsOnlyWhatIsUsed) {
  tile::GuardBuilder guards(true);
  guards.constant(99);
  uint32_t base = guards.add({.op = LaunchStep::Op::Parameter, .immediate = 0});
  std::vector<TensorMapRecipe> maps = {{.base = base, .extents = {guards.constant(7)}}};
  LaunchGuards finished = guards.finish(maps);
  ASSERT_EQ(finished.program.size(), 2U);
  EXPECT_EQ(finished.program[maps[0].base].op, LaunchStep::Op::Parameter);
  EXPECT_EQ(finished.program[maps[0].extents[0]].immediate, 7);
}

TEST(Effects, FollowPointersThroughLoopsButNotThroughMemory) {
  tile::ParameterEffects effects = tile::parameterEffects(parseModule(R"(
    !P = !tile.ptr<i64>
    func.func @swap(%a: !P, %b: !P, %table: !P, %counter: !P, %idle: !P, %n: i64) {
      %r:2 = scf.for %i = %n to %n step %n iter_args(%x = %a, %y = %b) -> (!P, !P) : i64 {
        tile.store %x, %i : i64
        scf.yield %y, %x : !P, !P
      }
      %address = tile.load %table : i64
      %anywhere = tile.pointer_cast %address : i64 -> !P
      %value = tile.load %anywhere : i64
      %old = tile.atomic add relaxed gpu %counter, %value : i64
      return
    })"));
  EXPECT_EQ(effects.read, (std::vector<unsigned>{2, 3}));
  EXPECT_EQ(effects.written, (std::vector<unsigned>{0, 1, 3}));
  EXPECT_TRUE(effects.readsUnknown);
  EXPECT_FALSE(effects.writesUnknown);
}

TEST(Effects, OnlyDifferentParametersCanBeGuardedApart) {
  tile::GuardBuilder guards(true), general(false);
  tile::Targets a{{0}}, b{{1}}, either{{0, 1}}, unknown{{}, true};
  EXPECT_TRUE(mayOverlap(a, either, guards));
  EXPECT_TRUE(mayOverlap(a, unknown, guards));
  EXPECT_TRUE(mayOverlap(a, b, general));
  EXPECT_FALSE(mayOverlap(b, a, guards));
  std::vector<TensorMapRecipe> noMaps;
  EXPECT_EQ(guards.finish(noMaps).disjoint, (std::vector<std::pair<uint32_t, uint32_t>>{{0, 1}}));
}

} // namespace
} // namespace despina::test
