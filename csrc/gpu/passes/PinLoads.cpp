// PinLoads: keep a load ahead of the long computation that could hide its latency.
//
//   x = load(p)                        x = load(p) {gpu.pinned}
//   noise = philox(seed, i)     ==>    noise = philox(seed, i)
//   x * noise                          x * noise
//
// Left alone, ptxas starts the longest chain first and issues the load near its use, as if memory
// were as quick as a cache. A dropout kernel then waits for its input with nothing left to do.
#include "gpu/passes/Passes.h"

using namespace mlir;

namespace despina::gpu {

/// In instructions per thread. Less than this hides too little to be worth any registers.
static constexpr unsigned EnoughWork = 96;

/// Address and mask arithmetic mostly folds away, so it does not count.
static unsigned instructionsFor(Operation *op) {
  if (!op->hasTrait<OpTrait::Elementwise>() || !isTile(op->getResult(0)) ||
      isa<tile::OffsetOp, tile::HintOp, arith::AddIOp, arith::SubIOp, arith::MulIOp, arith::CmpIOp,
          arith::AndIOp, arith::ExtSIOp>(op))
    return 0;
  return layoutOf(op->getResult(0)).numRegisters();
}

/// The arithmetic between `load` and its first use, or the next access, loop or product.
static unsigned independentWork(tile::LoadOp load) {
  unsigned work = 0;
  for (Operation *op = load->getNextNode();
       op && isPure(op) && !op->getNumRegions() && !isa<GpuDialect>(op->getDialect()) &&
       !llvm::is_contained(op->getOperands(), load.getResult());
       op = op->getNextNode())
    work += instructionsFor(op);
  return work;
}

void pinLoads(func::FuncOp kernel, Context &context) {
  if (!context.allows(fastpath::PinLoads))
    return;
  kernel.walk([&](tile::LoadOp load) {
    if (!isTile(load) || independentWork(load) < EnoughWork)
      return;
    load->setAttr(PinnedAttr, UnitAttr::get(load.getContext()));
    context.remark(load, fastpath::PinLoads, "issued before the arithmetic that follows it");
  });
}

} // namespace despina::gpu
