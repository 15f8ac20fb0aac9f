// Sends each op of the gpu dialect to the code that emits it.
#include "gpu/emit/Accesses.h"
#include "gpu/emit/ConvertLayout.h"
#include "gpu/emit/Copies.h"
#include "gpu/emit/Dots.h"
#include "gpu/emit/Padding.h"
#include "gpu/emit/SharedElements.h"
#include "gpu/emit/SharedTile.h"
#include "gpu/emit/TensorMemory.h"
#include "gpu/emit/Tma.h"
#include "gpu/emit/WarpStore.h"
#include "gpu/emit/Warps.h"
#include "gpu/emit/Workers.h"
#include "gpu/emit/ptx/Async.h"
#include "gpu/emit/ptx/Cluster.h"
#include "gpu/emit/ptx/Tma.h"
#include "gpu/emit/ptx/WarpStores.h"
#include "gpu/ir/SharedUse.h"

#include <llvm/ADT/TypeSwitch.h>

namespace despina::gpu {

static void emitIndex(Emitter &emitter, IndexOp op) {
  llvm::IRBuilder<> &ir = emitter.ir;
  llvm::Value *offset =
      ir.CreateMul(emitter.scalar(op.getIndex()), ir.getInt32(stageStride(allocationOf(op))));
  emitter.set(op, {ir.CreateAdd(emitter.scalar(op.getRing()), offset)});
}

static auto idleIn(mlir::Value tile) {
  return [axes = axesOf(tile)](uint32_t element) { return isIdle(axes, element); };
}

/// If `tile` is an operand of `mma.sync`, the bits that number the words of one fragment. Loaded in
/// any other order, each word would have to be moved to its place.
static LinearMap fragmentOrder(mlir::Value tile, const Layout &layout) {
  uint32_t nextRows = layout.lanes()[4] << 1, nextK = layout.lanes()[1] << 1;
  for (mlir::OpOperand &use : tile.getUses()) {
    mlir::Operation *user = use.getOwner();
    if (mlir::isa<tile::PermuteOp>(user))
      return fragmentOrder(user->getResult(0), layout);
    if (mlir::isa<MmaOp>(user) && use.getOperandNumber() < 2)
      return use.getOperandNumber() == 0 ? LinearMap{nextRows, nextK} : LinearMap{nextK};
  }
  return {};
}

void emitGpuOp(Emitter &emitter, mlir::Operation *operation) {
  auto mbarrierOf = [&](auto op) { return mbarrierAt(emitter, op.getMbarriers(), op.getIndex()); };
  auto onNamedBarrier = [&](auto op, auto instruction) {
    instruction(emitter.ir, emitter.scalar(op.getBarrier()), op.getThreads(),
                op.getEnabled() ? emitter.scalar(op.getEnabled()) : nullptr);
  };
  llvm::TypeSwitch<mlir::Operation *>(operation)
      .Case([&](AllocOp op) { emitter.set(op, {emitter.sharedAddress(op)}); })
      .Case([&](IndexOp op) { emitIndex(emitter, op); })
      .Case([&](ViewOp op) { emitter.set(op, {emitter.scalar(op.getSource())}); })
      .Case([&](SubviewOp op) {
        emitter.set(op, {emitter.ir.CreateAdd(emitter.scalar(op.getSource()),
                                              emitter.scalar(op.getOffset()))});
      })
      .Case([](KeepAliveOp) {})
      .Case([&](SharedGatherOp op) { emitSharedGather(emitter, op); })
      .Case([&](SharedScatterOp op) { emitSharedScatter(emitter, op); })
      .Case([&](SharedLoadOp op) {
        emitter.set(op, SharedTile(emitter, op.getSource())
                            .load(layoutOf(op), idleIn(op), fragmentOrder(op, layoutOf(op))));
      })
      .Case([&](SharedStoreOp op) {
        SharedTile(emitter, op.getDestination())
            .store(layoutOf(op.getValue()), emitter.get(op.getValue()), idleIn(op.getValue()));
      })
      .Case([&](ConvertLayoutOp op) { emitConvertLayout(emitter, op); })
      .Case([&](PadOp op) { emitPad(emitter, op); })
      .Case([&](ProxyFenceOp op) {
        op.getCluster() ? ptx::fenceAsyncProxyInCluster(emitter.ir)
                        : ptx::fenceAsyncProxy(emitter.ir);
      })
      .Case([&](PrefetchOp op) { emitPrefetch(emitter, op); })
      .Case([&](AsyncCopyOp op) { emitAsyncCopy(emitter, op); })
      .Case([&](AsyncCommitOp) { ptx::commitCopies(emitter.ir); })
      .Case([&](AsyncWaitOp op) { ptx::waitForCopies(emitter.ir, op.getPending()); })
      .Case([&](WarpStoreOp op) { emitWarpStore(emitter, op); })
      .Case([&](WarpStoreWaitOp op) { ptx::waitForWarpStores(emitter.ir, 0, op.getWritten()); })
      .Case([&](WgmmaOp op) { emitWgmma(emitter, op); })
      .Case([&](WgmmaWaitOp op) { emitWgmmaWait(emitter, op); })
      .Case([&](MmaOp op) { emitMma(emitter, op); })
      .Case([&](FmaDotOp op) { emitFmaDot(emitter, op); })
      .Case([&](PartitionsOp op) { emitPartitions(emitter, op); })
      .Case([&](ForkOp op) { emitFork(emitter, op); })
      .Case([&](RejoinOp op) { emitRejoin(emitter, op); })
      .Case([&](BlockRankOp op) { emitter.set(op, {ptx::blockRank(emitter.ir)}); })
      .Case([&](ClusterBarrierOp op) { emitClusterBarrier(emitter, op); })
      .Case([&](ClusterLoadOp op) { emitClusterLoad(emitter, op); })
      .Case([&](OneThreadOp op) { emitOneThread(emitter, op); })
      .Case([&](GridWaitOp) { ptx::awaitPredecessor(emitter.ir); })
      .Case([&](WarpIdOp op) { emitter.set(op, {emitter.warp()}); })
      .Case([&](BarrierSyncOp op) { onNamedBarrier(op, ptx::syncBarrier); })
      .Case([&](BarrierArriveOp op) { onNamedBarrier(op, ptx::arriveAtBarrier); })
      .Case([&](MbarrierInitOp op) { emitMbarrierInit(emitter, op); })
      .Case([&](MbarrierInvalidateOp op) { emitMbarrierInvalidate(emitter, op); })
      .Case([&](MbarrierExpectOp op) {
        ptx::arriveExpecting(emitter.ir, mbarrierOf(op), op.getBytes());
      })
      .Case([&](MbarrierWaitOp op) { emitMbarrierWait(emitter, op); })
      .Case([&](MbarrierArriveOp op) { emitMbarrierArrive(emitter, op); })
      .Case([&](MbarrierSignalOp op) { emitMbarrierSignal(emitter, op); })
      .Case([&](AsyncArriveOp op) {
        ptx::arriveAfterCopies(emitter.ir, mbarrierOf(op), op.getUncounted());
      })
      .Case([&](TensorMapAddressOp op) { emitTensorMapAddress(emitter, op); })
      .Case([&](GlobalTableOp op) { emitGlobalTable(emitter, op); })
      .Case([&](BuildTensorMapOp op) { emitBuildTensorMap(emitter, op); })
      .Case([&](PrefetchTensorMapOp op) { emitPrefetchTensorMap(emitter, op); })
      .Case([&](TmaLoadOp op) { emitTmaLoad(emitter, op); })
      .Case([&](TmaStoreOp op) { emitTmaStore(emitter, op); })
      .Case([&](TmaStoreWaitOp op) {
        ptx::waitForStores(emitter.ir, op.getPending(), op.getWritten());
      })
      .Case<TensorReserveOp, TensorReleaseOp, TensorAllocOp, TensorIndexOp, TensorViewOp,
            TensorLoadOp, TensorStoreOp, TensorMmaOp, TensorCommitOp, TensorWaitOp>(
          [&](auto op) { emit(emitter, op); })
      .Default([](mlir::Operation *op) {
        throw CompilerBug("cannot emit " + op->getName().getStringRef().str());
      });
}

} // namespace despina::gpu
