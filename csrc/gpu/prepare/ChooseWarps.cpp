// ChooseWarps: give a program the warps that its tiles need, where `num_warps` is far from that.
//
// Tiles that do not fit their threads' registers are spilled to memory, so such a program gets more
// warps. One that reduces or multiplies a few hundred elements gets fewer, which spares it barriers
// and repeated work, and lets more programs share an SM.
//
// Legal unless the kernel can see its threads, through inline PTX, or may wait for other programs,
// which counts on how many are resident. The choice depends on the kernel alone, never on the grid.
#include "gpu/Passes.h"
#include "gpu/analysis/Dots.h"
#include "gpu/analysis/Programs.h"
#include "gpu/analysis/Registers.h"
#include "gpu/analysis/SmallPrograms.h"
#include "gpu/rewrite/Rewriting.h"
#include "tile/analysis/GridControl.h"

using namespace mlir;

namespace despina::gpu {

static constexpr unsigned MostWarps = 32;
/// Not tuned: a thread with this many 32-bit elements still moves them with one instruction.
static constexpr int64_t ElementsPerThread = 4;
/// An estimate: with this many for its tiles, a thread needs about half of the most it can have.
static constexpr unsigned AmpleRegisters = 96;

static unsigned warpsToFit(func::FuncOp kernel, const Context &context) {
  // Warps that share a small dot would meet at barriers for it.
  unsigned wish = context.options.numWarps, most = MostWarps;
  bool hasDot = false, hasRowsToSpare = true;
  kernel.walk([&](tile::DotOp dot) {
    RankedTensorType result = dot.getType();
    most = std::min<int64_t>(most, result.getNumElements() / FragmentRows / FragmentRows);
    hasDot = true;
    hasRowsToSpare &= result.getDimSize(result.getRank() - 2) > int64_t{wish} * FragmentRows;
  });
  // Splitting rows is free, so it is done to leave room for the next operands too. Splitting
  // columns halves the programs on an SM and gains nothing else, so it takes a certain spill.
  auto needed = [&](unsigned warps) {
    unsigned live = liveRegisters(kernel, context, warps);
    if (!hasDot)
      return warps == wish ? live : live + ScalarRegisters;
    return live + ScalarRegisters + (hasRowsToSpare || warps > wish ? live / 4 : 0);
  };
  for (unsigned warps = wish; warps <= most; warps *= 2)
    if (needed(warps) <= availableRegisters(warps))
      return warps;
  // Eight warps already have all the registers. More only help to hide the spills.
  return hasDot ? std::max(wish, std::min(llvm::bit_floor(most), 2 * WarpsPerGroup)) : MostWarps;
}

static int64_t largestTile(func::FuncOp kernel) {
  int64_t largest = 1;
  kernel.walk([&](Operation *op) {
    for (Value tile : llvm::make_filter_range(op->getResults(), isTile))
      largest = std::max(largest, tileTypeOf(tile).getNumElements());
  });
  return largest;
}

static unsigned warpsToFill(func::FuncOp kernel, unsigned wish) {
  return std::min<uint64_t>(
      llvm::PowerOf2Ceil(llvm::divideCeil(largestTile(kernel), ElementsPerThread * WarpSize)),
      wish);
}

/// Whether a loop's dots leave each warp less than 16 by 16 results, and its tiles are small too.
/// Each warp then repeats the others' work on the operands.
static bool hasIdleWarps(func::FuncOp kernel, unsigned wish) {
  int64_t results = 0;
  kernel.walk([&](tile::DotOp dot) {
    if (dot->getParentOfType<scf::ForOp>())
      results = std::max(results, dot.getType().getNumElements());
  });
  int64_t perWarp = int64_t{FragmentRows} * FragmentRows;
  return results && wish > 2 && results < wish * perWarp && largestTile(kernel) <= wish * perWarp;
}

/// Whether a loop computes a dot's operand, and has a dot too small for the warps to divide by
/// rows, as a decoding step does. Each warp then repeats the others' softmax or unpacking, so half
/// of them are faster, if they have ample registers.
static bool repeatsWork(func::FuncOp kernel, const Context &context) {
  const unsigned wish = context.options.numWarps;
  bool hasSmallDot = false, computes = false, isAsynchronousAnywhere = false;
  kernel.walk([&](tile::DotOp dot) {
    isAsynchronousAnywhere |= isAsynchronous(chooseInstruction(dot, context).instruction);
    auto loop = dot->getParentOfType<scf::ForOp>();
    ArrayRef<int64_t> shape = dot.getType().getShape();
    if (!loop || shape.size() != 2)
      return;
    hasSmallDot |= std::max(shape[0], shape[1]) < WarpgroupRows &&
                   shape[0] * shape[1] <= int64_t{wish} * FragmentRows * FragmentRows;
    for (Value operand : {dot.getA(), dot.getB()})
      computes |= isComputed(operand) && !loop.isDefinedOutsideOfLoop(operand);
  });
  return wish > 2 && hasSmallDot && computes && !isAsynchronousAnywhere &&
         liveRegisters(kernel, context, wish / 2) <= AmpleRegisters;
}

/// Whether a loop reduces tiles so large that an SM holds only a few warps. Twice the warps take
/// about as many registers in all, and hide twice the latency. On an H100 that made vLLM's top-k
/// sampling a third faster. A convolution, which has no such loop, became slower.
static bool lacksWarps(func::FuncOp kernel, const Context &context, unsigned warps) {
  auto isInLoop = [](tile::ReduceOp reduce) {
    return WalkResult(failure(reduce->getParentOfType<LoopLikeOpInterface>() != nullptr));
  };
  return warps == WarpsPerGroup && !holds<tile::DotOp>(kernel.getBody()) &&
         kernel.walk(isInLoop).wasInterrupted() &&
         liveRegisters(kernel, context, warps) > AmpleRegisters;
}

static bool mayWaitForOthers(func::FuncOp kernel) {
  auto waits = [](scf::WhileOp loop) { return WalkResult(failure(watchesMemory(loop))); };
  return kernel.walk(waits).wasInterrupted();
}

void chooseWarps(func::FuncOp kernel, Context &context) {
  unsigned wish = context.options.numWarps;
  if (!context.allows(fastpath::Warps) || context.options.maxRegisters ||
      tile::holdsOtherPtx(kernel) || mayWaitForOthers(kernel))
    return;
  unsigned warps = 0;
  if (isSmallProgram(kernel) && holds<tile::ReduceOp, tile::ScanOp>(kernel.getBody()))
    warps = warpsToFill(kernel, wish);
  else if (hasIdleWarps(kernel, wish) || repeatsWork(kernel, context))
    warps = wish / 2;
  else
    warps = std::max(warpsToFit(kernel, context), lacksWarps(kernel, context, wish) ? 2 * wish : 0);
  if (warps == wish)
    return;
  context.options.numWarps = warps;
  context.remark(kernel, fastpath::Warps, "warps-changed",
                 "runs on " + Twine(warps) + (warps == 1 ? " warp" : " warps") +
                     ", since its tiles are too " + (warps < wish ? "small" : "large") +
                     " for num_warps=" + Twine(wish));
}

} // namespace despina::gpu
