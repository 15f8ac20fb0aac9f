// PlanConsumerTma: in a kernel without a producer, let the computing warps issue TMA themselves.
//
// A producer takes all of a kernel's large loads or none, and needs four spare warps' registers.
// Without one, each load still chooses for itself: a strided block goes by TMA, which takes no
// registers for pointers and one instruction, while gathered rows in the same loop go by cp.async.
//
// Legal where a producer could issue the load, and it lies directly in an innermost loop.
//
// Requires: dots legalised; no layouts assigned.
// Ensures:  those loads are `gpu.mapped_read`s with a `gpu.channel`.
#include "gpu/Passes.h"
#include "gpu/plan/Transports.h"
#include "gpu/rewrite/Rewriting.h"
#include "tile/passes/Passes.h"

using namespace mlir;

namespace despina::gpu {

void planConsumerTma(func::FuncOp kernel, Context &context) {
  if (!context.target.hasTma() || !context.allows(fastpath::Tma) ||
      !context.allows(fastpath::ConsumerTma) || !context.allows(fastpath::Pipeline))
    return;
  if (hasProducedLoad(kernel) || !findLoopForTma(kernel, context) ||
      whyKeptInOrder(kernel, context))
    return;

  Transports transports(kernel, context);
  auto isWanted = [&](Operation *op) {
    auto loop = dyn_cast<scf::ForOp>(op->getParentOp());
    if (!loop || hasInnerLoop(loop) || !isLargeLoopLoad(op))
      return false;
    // A load is raised only if it is then likely to stay raised.
    tile::GuardBuilder trial = context.guards;
    return !transports.whyNotApart(op, op->getOperands(), true, trial);
  };
  if (context.allows(fastpath::Raise))
    tile::raiseAccesses(kernel, context.guards, context.allows(fastpath::Windows), isWanted);
  SmallVector<tile::ReadOp> reads;
  kernel.walk([&](tile::ReadOp read) {
    if (isWanted(read))
      reads.push_back(read);
  });
  for (tile::ReadOp read : reads)
    if (const Reason *why = transports.useTma(read, Issuer::Consumer))
      context.decline(read, fastpath::ConsumerTma, "not loaded by TMA", *why);
}

} // namespace despina::gpu
