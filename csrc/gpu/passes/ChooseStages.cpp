// ChooseStages: give a loop more stages than `num_stages` asks for, where they are free.
//
// Memory is only kept busy by some tens of kilobytes in flight on each SM. Three stages of a
// decoding matmul's packed weights are a tenth of that, so each iteration waits for DRAM. Stages
// are free while as many programs fit in shared memory as their registers allow anyway.
//
// Always legal, since whether a load may run ahead is decided load by load. A loop with a
// `num_stages` of its own keeps it, and so does a kernel that may wait for other programs.
#include "gpu/passes/Passes.h"
#include "gpu/passes/Registers.h"
#include "gpu/passes/Rewriting.h"
#include "gpu/passes/Staging.h"

using namespace mlir;

namespace despina::gpu {

/// An SM's share of an H100's 3.35 TB/s, over a loaded latency of a microsecond.
static constexpr uint64_t BytesInFlight = 24 * 1024;
/// Each stage adds a copy to the loop's prologue.
static constexpr uint64_t MostStages = 6;

static uint64_t mostTrips(scf::ForOp loop) {
  std::optional<APInt> trips = loop.getStaticTripCount();
  return trips ? trips->getLimitedValue() : UINT32_MAX;
}

void chooseStages(func::FuncOp kernel, Context &context) {
  if (!context.allows(fastpath::Stages) || !holds<tile::DotOp>(kernel.getBody()) ||
      holds<scf::WhileOp>(kernel.getBody()))
    return;
  uint64_t share = context.target.sharedBytes() / programsByRegisters(kernel, context);
  kernel.walk([&](scf::ForOp loop) {
    uint64_t bytes =
        hasInnerLoop(loop) || loop->hasAttr(tile::NumStagesAttr) ? 0 : stageBytes(loop);
    if (!bytes)
      return;
    uint64_t taken = bytesBesideStages(loop, context.options.numWarps);
    uint64_t useful = std::max<uint64_t>(1 + llvm::divideCeil(BytesInFlight, bytes), 3);
    uint64_t stages =
        std::min({useful, (share - std::min(share, taken)) / bytes, MostStages, mostTrips(loop)});
    if (stages <= context.stagesFor(loop))
      return;
    loop->setAttr(StagesAttr, Builder(loop).getI32IntegerAttr(int32_t(stages)));
    context.remark(loop, fastpath::Stages,
                   "has " + Twine(stages) + " stages: more than num_stages fit at no cost");
  });
}

} // namespace despina::gpu
