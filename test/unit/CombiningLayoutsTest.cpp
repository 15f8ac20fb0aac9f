// Reductions and scans must work in every layout, and not only in those that the compiler chooses
// today. These tests draw layouts at random, and run the PTX in the simulator.
#include "GpuHarness.h"
#include "gpu/ir/Scratch.h"
#include "sim/Simulator.h"
#include "tile/Module.h"

#include <gtest/gtest.h>
#include <llvm/Support/FormatVariadic.h>

#include <random>

namespace despina::gpu {
namespace {

constexpr unsigned Trials = 60;

/// Stands for the function `x * scale + shift`. Composing two is associative but does not commute.
struct Affine {
  uint32_t scale;
  uint32_t shift;

  bool operator==(const Affine &) const = default;
};

struct Operation {
  const char *region;
  Affine (*apply)(Affine, Affine);
};

constexpr Operation Compose{
    R"({
  ^bb0(%a: i32, %b: i32, %c: i32, %d: i32):
    %scale = arith.muli %a, %c : i32
    %scaled = arith.muli %b, %c : i32
    %shift = arith.addi %scaled, %d : i32
    tile.yield %scale, %shift : i32, i32
  })",
    [](Affine x, Affine y) { return Affine{x.scale * y.scale, x.shift * y.scale + y.shift}; }};

constexpr Operation MultiplyAndAdd{
    R"({
  ^bb0(%a: i32, %b: i32, %c: i32, %d: i32):
    %scale = arith.muli %a, %c : i32
    %shift = arith.addi %b, %d : i32
    tile.yield %scale, %shift : i32, i32
  })",
    [](Affine x, Affine y) { return Affine{x.scale * y.scale, x.shift + y.shift}; }};

/// A tile of rank 3 in a random layout, to be combined along its middle axis.
class Trial {
public:
  explicit Trial(unsigned seed) : random(seed) {
    shape = {1 << draw(3), 1 << draw(9), 1 << draw(3)};
    Axes axes(shape);
    std::vector<uint32_t> images(draw(4) + draw(4));
    for (unsigned bit = 0; bit < axes.bits(); ++bit)
      images.push_back(1U << bit);
    unsigned threadBits = LaneBits + draw(6);
    images.resize(std::max<size_t>(images.size(), threadBits));
    std::shuffle(images.begin(), images.end(), random);
    llvm::ArrayRef<uint32_t> threads = llvm::ArrayRef(images).take_front(threadBits);
    layout = Layout(axes.bits(), LinearMap(threads.take_front(LaneBits)),
                    LinearMap(threads.drop_front(LaneBits)));
    for (unsigned element = 0; element < 1U << axes.bits(); ++element)
      input.push_back({draw(1000) * 2 + 1, draw(1000)});
  }

  std::vector<Affine> scan(const Operation &operation, bool reverse) const {
    return run(llvm::formatv("%out:2 = tile.scan %scales, %shifts {{axis = 1 : i32{0}} : "
                             "(!tile, !tile) -> (!tile, !tile) {1}\n",
                             reverse ? ", reverse" : "", operation.region),
               "%out#0", "%out#1");
  }

  /// The results are broadcast to the source's shape, which shows what every copy holds.
  std::vector<Affine> reduce(const Operation &operation) const {
    return run(llvm::formatv(R"(
        %total:2 = tile.reduce %scales, %shifts {{axis = 1 : i32} : (!tile, !tile) -> (!kept, !kept) {0}
        %thin0 = tile.reshape %total#0 : !kept -> !thin
        %thin1 = tile.reshape %total#1 : !kept -> !thin
        %out0 = tile.broadcast %thin0 : !thin -> !tile
        %out1 = tile.broadcast %thin1 : !thin -> !tile
        )",
                             operation.region),
               "%out0", "%out1");
  }

  std::vector<Affine> expectedScan(const Operation &operation, bool reverse) const {
    std::vector<Affine> prefixes = input;
    for (int64_t step = 0; step < std::ssize(input); ++step) {
      int64_t element = reverse ? std::ssize(input) - 1 - step : step;
      if (step / shape[2] % shape[1])
        prefixes[element] =
            operation.apply(prefixes[element + (reverse ? shape[2] : -shape[2])], input[element]);
    }
    return prefixes;
  }

  /// Each element replaced by the last of its row.
  std::vector<Affine> spreadLast(std::vector<Affine> tile) const {
    for (uint32_t element = 0; element < tile.size(); ++element)
      tile[element] = tile[element | Axes(shape).mask(1)];
    return tile;
  }

private:
  uint32_t draw(uint32_t end) { return random() % end; }

  std::string typeAliases(mlir::MLIRContext &context) const {
    mlir::Type i32 = mlir::IntegerType::get(&context, 32);
    Layout kept = layout.through(Axes(shape).dropping(Axes(shape).mask(1)));
    auto type = [&](llvm::ArrayRef<int64_t> extents, const Layout &where) {
      return withLayout(mlir::RankedTensorType::get(extents, i32), where);
    };
    return llvm::formatv("!tile = {0}\n!flat = {1}\n!kept = {2}\n!thin = {3}\n!pointers = {4}\n",
                         type(shape, layout), type(std::ssize(input), layout),
                         type({shape[0], shape[2]}, kept), type({shape[0], 1, shape[2]}, kept),
                         tile::pointersTo(type(shape, layout)));
  }

  std::vector<Affine> run(const std::string &body, const char *scales, const char *shifts) const {
    tile::Module module;
    module.context().loadDialect<GpuDialect>();
    module.parse(typeAliases(module.context()) + llvm::formatv(R"(
      func.func @kernel(%data: !tile.ptr<i32>) {{
        %flat = tile.iota : !flat
        %index = tile.reshape %flat : !flat -> !tile
        %twice = arith.addi %index, %index : !tile
        %one = arith.constant dense<1> : !tile
        %base = tile.splat %data : !pointers
        %scalePointers = tile.offset %base, %twice : !pointers, !tile
        %shiftPointers = tile.offset %scalePointers, %one : !pointers, !tile
        %scales = tile.load %scalePointers : !tile
        %shifts = tile.load %shiftPointers : !tile
        {0}
        tile.barrier
        tile.store %scalePointers, {1} : !tile
        tile.store %shiftPointers, {2} : !tile
        return
      })",
                                                               body, scales, shifts)
                                                     .str());

    const Kernel kernel = emitWithScratch(module.kernel(), layout.numWarps());
    const LaunchRecipe &recipe = kernel.recipe;
    sim::Program program(kernel.ptx);

    std::vector<Affine> data = input;
    auto address = reinterpret_cast<uint64_t>(data.data());
    const void *parameters[] = {&address};
    program.run({.entry = recipe.entry,
                 .threads = recipe.threads,
                 .dynamicSharedBytes = recipe.sharedBytes,
                 .parameters = parameters,
                 .allocations = {{"data", address, data.size() * sizeof(Affine)}}});
    return data;
  }

  std::mt19937 random;
  std::vector<int64_t> shape;
  Layout layout;
  std::vector<Affine> input;
};

TEST(CombiningLayouts, ScanKeepsItsOrder) {
  for (unsigned seed = 0; seed < Trials; ++seed) {
    Trial trial(seed);
    const Operation &operation = seed % 3 ? Compose : MultiplyAndAdd;
    bool reverse = seed % 2;
    ASSERT_TRUE(trial.scan(operation, reverse) == trial.expectedScan(operation, reverse))
        << "seed " << seed;
  }
}

TEST(CombiningLayouts, ReductionMeetsEachElementOnce) {
  for (unsigned seed = 0; seed < Trials; ++seed) {
    Trial trial(seed);
    ASSERT_TRUE(trial.reduce(MultiplyAndAdd) ==
                trial.spreadLast(trial.expectedScan(MultiplyAndAdd, false)))
        << "seed " << seed;
  }
}

// The order of a reduction is free, but all threads must have used the same one.
TEST(CombiningLayouts, CopiesOfAReductionAgree) {
  for (unsigned seed = 0; seed < Trials; ++seed) {
    Trial trial(seed);
    std::vector<Affine> result = trial.reduce(Compose);
    ASSERT_TRUE(result == trial.spreadLast(result)) << "seed " << seed;
  }
}

} // namespace
} // namespace despina::gpu
