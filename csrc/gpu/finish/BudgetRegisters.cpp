// BudgetRegisters: share a processor's registers between a producer and its consumers.
//
// All warps start with the same number. The producer's warpgroup then gives most of its own back,
// and the consumers take them. We fit as many programs on a processor as shared memory and the
// accumulators allow, since one program's products fill the gaps in another's.
//
// Requires: shared memory allocated.
#include "gpu/Passes.h"
#include "gpu/analysis/Registers.h"
#include "gpu/layout/Padding.h"
#include "gpu/rewrite/Rewriting.h"

using namespace mlir;

namespace despina::gpu {

static constexpr unsigned RegisterStep = 8;
static constexpr unsigned MostRegisters = 240;
// A producer with many channels spills a little on the fewest registers that it may have.
static constexpr unsigned LeanProducer = 24;
static constexpr unsigned RoomyProducer = 40;

/// ptxas refuses (C7602) a `wgmma` that would not fit in the registers that a thread starts with,
/// whatever it has by then.
static unsigned fewestAtStart(func::FuncOp kernel) {
  unsigned widest = 0;
  kernel.walk([&](WgmmaOp product) {
    Axes axes = axesOf(product);
    unsigned inUse = llvm::alignTo(axes.length(1), IdleGranule);
    widest = std::max(widest, std::min({inUse, axes.extent(1), WarpgroupColumns}));
  });
  return registersForWgmma(widest);
}

/// ptxas does not know how much shared memory a block has, and spends registers on parallelism
/// within a warp that would have let a second or third program in.
static void limitForOccupancy(func::FuncOp kernel, Context &context) {
  // Below this, or with `mma.sync`, the estimate is too rough: most production kernels spilled.
  constexpr unsigned LowestLimit = 128;
  if (context.maxRegisters || !context.allows(fastpath::Warps) || !holds<WgmmaOp>(kernel.getBody()))
    return;
  const Chip &chip = context.target.chip();
  unsigned programs =
      std::min({programsByRegisters(kernel, context), chip.programs,
                chip.sharedBytes / (context.recipe.sharedBytes + Chip::ReservedSharedBytes)});
  // Each quarter of an SM has its own registers and warps.
  unsigned warps = llvm::divideCeil(programs * context.options.numWarps, 4);
  unsigned limit =
      warps ? llvm::alignDown(Chip::Registers / 4 / WarpSize / warps, RegisterStep) : ~0U;
  if (limit < MostRegisters && limit >= std::max(fewestAtStart(kernel), LowestLimit))
    context.maxRegisters = limit;
}

void budgetRegisters(func::FuncOp kernel, Context &context) {
  context.recipe.threads = context.options.numWarps * WarpSize;
  auto specializations = kernel.getOps<SpecializeOp>();
  if (specializations.empty())
    return limitForOccupancy(kernel, context);
  SpecializeOp specialize = *specializations.begin();
  context.recipe.threads += WarpsPerGroup * WarpSize;

  unsigned consumers = context.options.numWarps / WarpsPerGroup;
  auto atStart = [&](unsigned programs) {
    return std::min<unsigned>(
        llvm::alignDown(RegistersPerProcessor / programs / context.recipe.threads, RegisterStep),
        MostRegisters);
  };
  auto perConsumer = [&](unsigned programs, unsigned producer) {
    unsigned spare = atStart(programs) * (consumers + 1) - producer;
    return std::min<unsigned>(llvm::alignDown(spare / consumers, RegisterStep), MostRegisters);
  };
  unsigned fitting =
      context.target.chip().sharedBytes / (context.recipe.sharedBytes + Chip::ReservedSharedBytes);
  unsigned needed = holds<WgmmaOp, MmaOp, FmaDotOp>(kernel.getBody())
                        ? estimateRegisters(kernel, context)
                        : MostRegisters;
  unsigned vectors = 0;
  specialize.walk([&](AsyncCopyOp copy) { vectors += vectorsPerThread(copy, WarpsPerGroup); });
  unsigned leanest = vectors ? registersForCopies(vectors) : LeanProducer;
  // The last few registers are worth less than a second program.
  auto fits = [&](unsigned programs) {
    return programs <= std::min(fitting, 4U) &&
           atStart(programs) >= std::max(fewestAtStart(kernel), leanest) &&
           perConsumer(programs, leanest) >= std::min(needed, MostRegisters - RegisterStep);
  };
  unsigned programs = 1;
  while (fits(programs + 1))
    ++programs;

  if (context.recipe.residentPrograms)
    context.recipe.residentPrograms = programs;
  context.maxRegisters = atStart(programs);
  unsigned producer =
      perConsumer(programs, RoomyProducer) >= needed ? std::max(leanest, RoomyProducer) : leanest;
  if (perConsumer(programs, producer) > atStart(programs)) {
    specialize.setProducerRegisters(producer);
    specialize.setConsumerRegisters(perConsumer(programs, producer));
  }
}

} // namespace despina::gpu
