// BudgetRegisters: share an SM's registers between a producer and its consumers.
//
// All warps start with the same number. The producer's warpgroup then gives most of its own back,
// and the consumers take them. We fit as many programs on an SM as shared memory and the
// accumulators allow, since one program's matmuls fill the gaps in another's.
//
// Requires: shared memory allocated.
// Ensures:  the kernel has a `gpu.kernel`.
#include "gpu/Passes.h"
#include "gpu/analysis/Registers.h"
#include "gpu/ir/Partition.h"
#include "gpu/ir/SharedUse.h"
#include "gpu/ir/TensorBuffers.h"
#include "gpu/layout/Padding.h"
#include "gpu/rewrite/Rewriting.h"

using namespace mlir;

namespace despina::gpu {

static constexpr unsigned RegisterStep = 8;
/// Not tuned: the most that each of two consumers can have beside a lean producer.
static constexpr unsigned MostRegisters = 240;
// A producer with many channels spills a little on the fewest registers that `setmaxnreg` allows.
// The roomy count is an estimate: it is what two consumers of 232 leave.
static constexpr unsigned LeanProducer = 24;
static constexpr unsigned RoomyProducer = 40;
/// The warp that issues `tcgen05.mma` keeps its scalars in uniform registers, which cost none.
static constexpr unsigned IssuerRegisters = LeanProducer;

/// How many programs an SM has the shared memory and the tensor memory for.
static unsigned programsByMemory(func::FuncOp kernel, const Target &target) {
  return std::min(target.chip().sharedBytes / (sharedBytesOf(kernel) + Chip::ReservedSharedBytes),
                  TensorColumns / std::max(tensorColumnsOf(kernel), 1U));
}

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
/// within a warp that would have let a second or third program in. It also saves registers for
/// programs that shared memory has no room for.
static unsigned limitForOccupancy(func::FuncOp kernel, Context &context) {
  // Below this, or with `mma.sync`, the estimate is too rough: most production kernels spilled.
  constexpr unsigned LowestLimit = 128;
  if (context.options.maxRegisters || !context.allows(fastpath::Warps))
    return context.options.maxRegisters;
  const Chip &chip = context.target.chip();
  unsigned fitting = programsByMemory(kernel, context.target);
  if (unsigned all = availableRegisters(1);
      fitting && availableRegisters(fitting * context.options.numWarps) == all) {
    context.remark(kernel, fastpath::Warps, "all-registers",
                   "may use every register, since shared memory limits the programs on an SM");
    return all;
  }
  if (!holds<WgmmaOp>(kernel.getBody()))
    return 0;
  unsigned programs = std::min({programsByRegisters(kernel, context), chip.programs, fitting});
  // Each quarter of an SM has its own registers and warps.
  unsigned warps = llvm::divideCeil(programs * context.options.numWarps, 4);
  unsigned limit =
      warps ? llvm::alignDown(Chip::Registers / 4 / WarpSize / warps, RegisterStep) : ~0U;
  return limit < MostRegisters && limit >= std::max(fewestAtStart(kernel), LowestLimit) ? limit : 0;
}

/// Returns the registers that every thread starts with.
static unsigned shareWithProducer(func::FuncOp kernel, PartitionsOp partitions,
                                  const Context &context) {
  unsigned threads = threadsOf(kernel, context.options.numWarps);
  unsigned consumers = context.options.numWarps / WarpsPerGroup;
  unsigned issuers = partitions.getNumRegions() - 1;
  auto atStart = [&](unsigned programs) {
    return std::min<unsigned>(
        llvm::alignDown(RegistersPerProcessor / programs / threads, RegisterStep), MostRegisters);
  };
  auto perConsumer = [&](unsigned programs, unsigned producer) {
    unsigned spare =
        atStart(programs) * (consumers + 1 + issuers) - producer - issuers * IssuerRegisters;
    return std::min<unsigned>(llvm::alignDown(spare / consumers, RegisterStep), MostRegisters);
  };
  unsigned fitting = programsByMemory(kernel, context.target);
  unsigned needed = holds<WgmmaOp, MmaOp, FmaDotOp, TensorLoadOp>(kernel.getBody())
                        ? estimateRegisters(kernel, context)
                        : MostRegisters;
  // While it waits for the issuer, a thread already holds the addresses of its whole epilogue.
  needed += issuers * ScalarRegisters;
  unsigned vectors = 0;
  partitions.walk([&](AsyncCopyOp copy) { vectors += vectorsPerThread(copy, WarpsPerGroup); });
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

  if (attribute::ResidentPrograms.of(kernel))
    attribute::ResidentPrograms.set(kernel, programs);
  unsigned producer =
      perConsumer(programs, RoomyProducer) >= needed ? std::max(leanest, RoomyProducer) : leanest;
  if (unsigned consumer = perConsumer(programs, producer); consumer > atStart(programs)) {
    SmallVector<int32_t> registers{int32_t(consumer), int32_t(producer)};
    registers.append(issuers, IssuerRegisters);
    partitions.setRegisters(registers);
  }
  return atStart(programs);
}

void budgetRegisters(func::FuncOp kernel, Context &context) {
  PartitionsOp partitions = partitionsOf(kernel);
  unsigned registers = partitions ? shareWithProducer(kernel, partitions, context)
                                  : limitForOccupancy(kernel, context);
  const Options &options = context.options;
  attribute::Kernel.set(kernel, KernelAttr::get(kernel.getContext(), options.arch, options.numWarps,
                                                registers, options.fuseMultiplyAdd,
                                                options.flushDenormals));
}

} // namespace despina::gpu
