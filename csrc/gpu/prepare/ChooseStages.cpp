// ChooseStages: give a loop the stages that suit the SM, taking `num_stages` as a hint.
//
// Memory is only kept busy by some tens of kilobytes in flight on each SM. Three stages of a
// decoding matmul's packed weights are a tenth of that, so each iteration waits for DRAM. Stages
// are free while as many programs fit in shared memory as their registers allow anyway. A
// loop of `mma.sync` may also lose one stage, if that makes room for another program.
//
// Always legal, since whether a load may run ahead is decided load by load. A loop with a
// `num_stages` of its own keeps it, and so does a kernel that may wait for other programs.
#include "gpu/Passes.h"
#include "gpu/analysis/Dots.h"
#include "gpu/analysis/Registers.h"
#include "gpu/analysis/Staging.h"
#include "gpu/rewrite/Rewriting.h"

using namespace mlir;

namespace despina::gpu {

/// An estimate: an SM's share of an H100's 3.35 TB/s, over a loaded latency of a microsecond.
static constexpr uint64_t BytesInFlight = 24 * 1024;
/// Each stage adds a copy to the loop's prologue. Where that stops paying is an estimate.
static constexpr uint64_t MostStages = 6;

static uint64_t mostTrips(scf::ForOp loop) {
  std::optional<APInt> trips = loop.getStaticTripCount();
  return trips ? trips->getLimitedValue() : UINT32_MAX;
}

static bool runsAsynchronousDots(scf::ForOp loop, const Context &context) {
  auto find = [&](tile::DotOp dot) {
    return WalkResult(failure(isAsynchronous(chooseInstruction(dot, context).instruction)));
  };
  return loop.walk(find).wasInterrupted();
}

static uint64_t bestStages(scf::ForOp loop, uint64_t bytes, uint64_t programs,
                           const Context &context) {
  uint64_t wish = context.stagesFor(loop),
           taken = bytesBesideStages(loop, context.options.numWarps);
  auto fitting = [&](uint64_t stages) {
    return std::min(context.target.sharedBytes() / (stages * bytes + taken), programs);
  };
  // Triton holds one of these stages in registers, and kernels are tuned to what then fits.
  if (wish > 2 && fitting(wish - 1) > fitting(wish) && !runsAsynchronousDots(loop, context))
    return wish - 1;
  uint64_t useful = std::clamp(1 + llvm::divideCeil(BytesInFlight, bytes), uint64_t{3}, MostStages);
  uint64_t stages = wish;
  while (stages < std::min(useful, mostTrips(loop)) && fitting(stages + 1) == programs)
    ++stages;
  return stages;
}

void chooseStages(func::FuncOp kernel, Context &context) {
  if (!context.allows(fastpath::Stages) || !holds<tile::DotOp>(kernel.getBody()) ||
      holds<scf::WhileOp>(kernel.getBody()))
    return;
  unsigned programs = programsByRegisters(kernel, context);
  kernel.walk([&](scf::ForOp loop) {
    uint64_t bytes =
        hasInnerLoop(loop) || loop->hasAttr(tile::NumStagesAttr) ? 0 : stageBytes(loop);
    uint64_t wish = context.stagesFor(loop);
    uint64_t stages = bytes ? bestStages(loop, bytes, programs, context) : wish;
    if (stages == wish)
      return;
    attribute::Stages.set(loop, stages);
    context.remark(loop, fastpath::Stages, stages > wish ? "more-stages" : "fewer-stages",
                   "has " + Twine(stages) + " stages, since " +
                       (stages > wish
                            ? "more than num_stages fit at no cost"
                            : "one fewer than num_stages lets another program share the SM"));
  });
}

} // namespace despina::gpu
