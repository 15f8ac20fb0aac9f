// AwaitPredecessor: let a kernel set itself up while the one before it in its stream still runs.
//
//   init mbarriers; offsets = ...; load   ==>   init mbarriers; offsets = ...; grid_wait; load
//
// Every warp waits before the first op that is not known to be set-up, and does so on every path.
// So nothing sees or changes memory early, and when this kernel ends so has its predecessor, which
// the next kernel takes for granted. The wait does nothing in an ordinary launch.
//
// The kernel does not release its successor early. That may be anyone's, and may read this
// kernel's results before its own wait. It would also be slower: blocks that start beside a running
// kernel crowd onto the SMs that it leaves free. On an H200 that took back all of the gain in
// benchmarks/decoding.py.
//
// Requires: no later pass moves an access.
#include "gpu/Passes.h"
#include "gpu/analysis/EarlyStart.h"

using namespace mlir;

namespace despina::gpu {

static bool isSetUp(Operation *op) {
  if (auto one = dyn_cast<OneThreadOp>(op))
    return llvm::all_of(llvm::make_pointer_range(*one.getBody()), isSetUp);
  // A map that takes no operand is a parameter, and not in global memory.
  if (isa<PrefetchTensorMapOp>(op))
    return op->getNumOperands() == 0;
  if (isa<AllocOp, MbarrierInitOp, ProxyFenceOp, tile::AssumeOp>(op))
    return true;
  return isMemoryEffectFree(op) && !op->hasTrait<OpTrait::IsTerminator>();
}

static void awaitIn(Block &block, Location loc) {
  auto first = block.begin();
  for (; first != block.end(); ++first) {
    if (auto partitions = dyn_cast<PartitionsOp>(*first))
      for (Region &partition : partitions->getRegions())
        awaitIn(partition.front(), loc);
    else if (!isSetUp(&*first))
      break;
  }
  OpBuilder builder(&block, first);
  GridWaitOp::create(builder, loc);
}

void awaitPredecessor(func::FuncOp kernel, Context &context) {
  if (!canAwaitFirst(kernel, context) || hasOwnWait(kernel))
    return;
  awaitIn(kernel.front(), kernel.getLoc());
  context.remark(kernel, fastpath::EarlyStart, "starts-early",
                 "it is set up while the kernel before it ends");
}

} // namespace despina::gpu
