// Conversions, gathers and slices must work between any two layouts, by shuffles and through shared
// memory alike. These tests draw layouts at random, and run the PTX in the simulator.
#include "GpuHarness.h"
#include "gpu/ir/Origins.h"
#include "gpu/ir/SharedUse.h"
#include "gpu/layout/Fragments.h"
#include "gpu/layout/Shuffle.h"
#include "sim/Simulator.h"
#include "tile/Module.h"

#include <gtest/gtest.h>
#include <llvm/Support/FormatVariadic.h>

#include <random>

namespace despina::gpu {
namespace {

/// Most bits are dealt out to threads, though some threads are left with copies.
Layout randomLayout(std::mt19937 &random, unsigned bits, unsigned warpBits) {
  LinearMap::Basis images(LinearMap::identity(bits).images());
  images.resize(std::max<size_t>(bits + random() % 3, LaneBits + warpBits));
  std::shuffle(images.begin(), images.end(), random);
  llvm::ArrayRef<uint32_t> threads = images;
  return {bits, LinearMap(threads.take_front(LaneBits)),
          LinearMap(threads.slice(LaneBits, warpBits))};
}

/// A layout whose warps hold no more than those of `from`.
Layout randomNeighbour(std::mt19937 &random, const Layout &from) {
  LinearMap::Basis free, warps(from.warps().images());
  for (unsigned bit = 0; bit < from.bits(); ++bit)
    if (!from.warps().contains(1U << bit))
      free.push_back(1U << bit);
  free.resize(
      std::max<size_t>(free.size() + random() % 2, LaneBits + std::ranges::count(warps, 0U)));
  std::shuffle(free.begin(), free.end(), random);
  for (uint32_t &warp : warps)
    warp = warp ? warp : free.pop_back_val();
  return {from.bits(), LinearMap(llvm::ArrayRef(free).take_front(LaneBits)), LinearMap(warps)};
}

/// Runs `body`, which makes `%out : !to` from `%in : !from`. Every copy of every element of the
/// result is checked against `originOf`.
void check(const Layout &from, const Layout &to, unsigned bytes, const std::string &body,
           llvm::function_ref<uint32_t(uint32_t)> originOf) {
  tile::Module module;
  module.context().loadDialect<GpuDialect>();
  mlir::Builder builder(&module.context());
  auto aliases = [&](const char *name, const Layout &layout) {
    auto type = [&](unsigned width) {
      return withLayout(
          mlir::RankedTensorType::get(1 << layout.bits(), builder.getIntegerType(width)), layout);
    };
    return llvm::formatv("!{0} = {1}\n!{0}Index = {2}\n!{0}Pointers = {3}\n!{0}Mask = {4}\n", name,
                         type(8 * bytes), type(32), tile::pointersTo(type(8 * bytes)), type(1))
        .str();
  };
  module.parse(aliases("from", from) + aliases("to", to) +
               llvm::formatv(R"(
    func.func @kernel(%input: !tile.ptr<i{0}>, %expected: !tile.ptr<i{0}>) {{
      %i = tile.iota : !fromIndex
      %inputs = tile.splat %input : !fromPointers
      %p = tile.offset %inputs, %i : !fromPointers, !fromIndex
      %in = tile.load %p : !from
      %j = tile.iota : !toIndex
      {1}
      %expecteds = tile.splat %expected : !toPointers
      %q = tile.offset %expecteds, %j : !toPointers, !toIndex
      %wanted = tile.load %q : !to
      %same = arith.cmpi eq, %out, %wanted : !to
      "tile.assert"(%same) {{message = "wrong element"} : (!toMask) -> ()
      return
    })",
                             8 * bytes, body)
                   .str());

  for (mlir::Operation &op : module.kernel().front())
    if (isShuffled(&op) && !mlir::isa<ConvertLayoutOp>(op) && !Origins(&op).picks())
      FAIL() << "each warp holds all that it needs";
  const Kernel kernel = emitWithScratch(module.kernel(), from.numWarps());
  const LaunchRecipe &recipe = kernel.recipe;
  EXPECT_LE(recipe.sharedBytes, 64 * 1024U);
  sim::Program program(kernel.ptx);

  std::vector<uint8_t> input(size_t{bytes} << from.bits()), expected;
  std::ranges::generate(input, std::mt19937(from.bits()));
  for (uint32_t element = 0; element < 1U << to.bits(); ++element)
    llvm::append_range(expected,
                       llvm::ArrayRef(input).slice(size_t{originOf(element)} * bytes, bytes));
  auto first = reinterpret_cast<uint64_t>(input.data()),
       second = reinterpret_cast<uint64_t>(expected.data());
  const void *parameters[] = {&first, &second};
  program.run(
      {.entry = recipe.entry,
       .threads = recipe.threads,
       .dynamicSharedBytes = recipe.sharedBytes,
       .parameters = parameters,
       .allocations = {{"input", first, input.size()}, {"expected", second, expected.size()}}});
}

void checkConversion(const Layout &from, const Layout &to, unsigned bytes, bool shuffled) {
  check(from, to, bytes,
        llvm::formatv("%out = gpu.convert_layout %in {0} : (!from) -> !to",
                      shuffled ? "{gpu.shuffled}" : ""),
        std::identity());
}

TEST(MovingLayouts, TheCheckNoticesAWrongElement) {
  Layout layout = Layout::blocked(LinearMap::identity(6), 1, 1);
  EXPECT_ANY_THROW(check(layout, layout, 4, "%out = gpu.convert_layout %in : (!from) -> !to",
                         [](uint32_t element) { return element ^ 1; }));
}

TEST(MovingLayouts, ConversionsWithinWarpsWorkBothWays) {
  unsigned shuffled = 0;
  for (unsigned seed = 0; seed < 80; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    unsigned bytes = 1U << seed % 4, warpBits = random() % 3, bits = random() % (9 + warpBits);
    Layout from = randomLayout(random, bits, warpBits), to = randomNeighbour(random, from);
    EXPECT_TRUE(planExchange(from, to, bytes, true).withinWarps || from.hasCopies());
    checkConversion(from, to, bytes, false);
    if (planShuffle(from, to, bytes)) {
      checkConversion(from, to, bytes, true);
      ++shuffled;
    }
  }
  EXPECT_GT(shuffled, 60U);
}

TEST(MovingLayouts, LargeConversionsGoInTwistedPieces) {
  unsigned twisted = 0;
  for (unsigned seed = 0; seed < 24; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    unsigned bytes = 8 >> seed % 3, bits = 14 + seed % 3;
    Layout from = randomLayout(random, bits, 5), to = randomLayout(random, bits, 5);
    Exchange exchange = planExchange(from, to, bytes, true);
    twisted += exchange.twists.sending.outputMask() != 0;
    checkConversion(from, to, bytes, false);
  }
  EXPECT_GT(twisted, 3U);
}

TEST(MovingLayouts, GathersAndSlicesWorkBothWays) {
  for (unsigned seed = 0; seed < 36; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    unsigned bytes = 1U << seed % 4, bits = 1 + random() % 7, last = (1U << bits) - 1;
    bool shuffled = seed % 2;
    Layout from = randomLayout(random, bits, shuffled ? 0 : 2);
    Layout to = seed % 5 ? randomLayout(random, bits, shuffled ? 0 : 2) : from;
    const char *attribute = shuffled ? "gpu.shuffled" : "plain";
    if (seed % 3 == 0) {
      check(from, to, bytes,
            llvm::formatv("%out = tile.slice %in from [{0}] by [-1] {{{1}} : !from -> !to", last,
                          attribute),
            [&](uint32_t element) { return last - element; });
      continue;
    }
    uint32_t amount = random() % (last + 1);
    check(from, to, bytes,
          llvm::formatv(R"(
        %amount = arith.constant dense<{0}> : !toIndex
        %index = arith.{1} %j, %amount : !toIndex
        %out = tile.gather %in, %index {{axis = 0 : i32, {2}} : (!from, !toIndex) -> !to)",
                        amount, seed % 3 == 1 ? "xori" : "addi", attribute),
          [&](uint32_t element) {
            return (seed % 3 == 1 ? element ^ amount : element + amount) & last;
          });
  }
}

TEST(Shuffle, WinsForRowStatisticsAndLosesForAWideAccumulator) {
  Axes tile({64, 128});
  Layout accumulator = accumulatorByRows(tile, 4),
         rows = accumulator.through(tile.dropping(tile.mask(1)));
  Layout vector(6, {1, 2, 4, 8, 0}, rows.warps());
  Layout coalesced(13, {4, 8, 16, 128, 256}, accumulator.warps());
  auto shufflesWin = [](const Layout &from, const Layout &to) {
    std::optional<Shuffle> shuffle = planShuffle(from, to, 4);
    return shuffle && shuffle->cost <= planExchange(from, to, 4, true).cost;
  };
  EXPECT_TRUE(shufflesWin(rows, vector));
  EXPECT_TRUE(shufflesWin(vector, rows));
  EXPECT_FALSE(shufflesWin(accumulator, coalesced));
}

} // namespace
} // namespace despina::gpu
