#include "gpu/emit/Warps.h"

#include "gpu/emit/TileOps.h"
#include "gpu/emit/ptx/Async.h"
#include "gpu/emit/ptx/Cluster.h"
#include "gpu/gluon/Attributes.h"

#include <llvm/Support/SaveAndRestore.h>

namespace despina::gpu {

/// `number` is 0 for the kernel's own warps, and counts the regions from 1.
static void moveRegisters(Emitter &emitter, PartitionsOp op, unsigned number) {
  if (std::optional<llvm::ArrayRef<int32_t>> registers = op.getRegisters()) {
    unsigned count = (*registers)[number];
    count < emitter.options.maxRegisters ? ptx::shrinkRegisters(emitter.ir, count)
                                         : ptx::growRegisters(emitter.ir, count);
  }
}

void emitPartitions(Emitter &emitter, PartitionsOp op) {
  llvm::IRBuilder<> &ir = emitter.ir;
  ptx::syncAllThreads(ir);
  for (mlir::Region &region : llvm::reverse(op.getPartitions())) {
    llvm::SaveAndRestore inside(emitter.partition, partitionAt(&region, emitter.partition.warps));
    llvm::BasicBlock *taken = emitter.newBlock("partition"), *others = emitter.newBlock("others");
    ir.CreateCondBr(ir.CreateICmpUGE(emitter.warp(), ir.getInt32(emitter.partition.firstWarp)),
                    taken, others);

    ir.SetInsertPoint(taken);
    moveRegisters(emitter, op, 1 + region.getRegionNumber());
    emitter.emitBlock(region.front());
    ir.CreateRetVoid();

    others->moveAfter(ir.GetInsertBlock());
    ir.SetInsertPoint(others);
  }
  moveRegisters(emitter, op, 0);
}

void emitOneThread(Emitter &emitter, OneThreadOp op) {
  llvm::IRBuilder<> &ir = emitter.ir;
  auto body = [&] { emitter.emitBlock(*op.getBody()); };
  if (!op.getElected())
    return emitter.emitIf(emitter.isFirstThread(), body);
  emitter.emitIf(ir.CreateICmpEQ(emitter.warp(), ir.getInt32(emitter.partition.firstWarp)),
                 [&] { emitter.emitIf(ptx::electLane(ir), body); });
}

ptx::SharedAddress mbarrierAt(Emitter &emitter, mlir::TypedValue<BufferType> ring,
                              mlir::Value index) {
  llvm::IRBuilder<> &ir = emitter.ir;
  return {ir.CreateAdd(emitter.scalar(ring), ir.CreateMul(emitter.scalar(index),
                                                          ir.getInt32(ring.getType().getBytes())))};
}

void emitMbarrierInit(Emitter &emitter, MbarrierInitOp op) {
  BufferType ring = op.getMbarriers().getType();
  for (unsigned stage = 0; stage < ring.getStages(); ++stage)
    ptx::initMbarrier(emitter.ir, {emitter.scalar(op.getMbarriers()), stage * ring.getBytes()},
                      op.getArrivals());
}

void emitMbarrierInvalidate(Emitter &emitter, MbarrierInvalidateOp op) {
  BufferType ring = op.getMbarriers().getType();
  for (unsigned stage = 0; stage < ring.getStages(); ++stage)
    ptx::invalidateMbarrier(emitter.ir,
                            {emitter.scalar(op.getMbarriers()), stage * ring.getBytes()});
}

void emitMbarrierWait(Emitter &emitter, MbarrierWaitOp op) {
  ptx::SharedAddress mbarrier = mbarrierAt(emitter, op.getMbarriers(), op.getIndex());
  llvm::Value *parity = emitter.scalar(op.getParity());
  if (unsigned limit = attribute::TimeLimit.of(op))
    failIf(emitter, emitter.ir.CreateNot(ptx::pollMbarrier(emitter.ir, mbarrier, parity, limit)),
           "the mbarrier's phase did not end within " + std::to_string(limit) + " ms", op.getLoc());
  else if (emitter.options.target.hasSm90Instructions())
    ptx::waitForMbarrier(emitter.ir, mbarrier, parity);
  else
    ptx::pollMbarrier(emitter.ir, mbarrier, parity, 0);
  if (attribute::OrdersCluster.of(op))
    ptx::fenceCluster(emitter.ir);
  for (auto [result, tile] : llvm::zip(op.getResults(), op.getTiles()))
    emitter.set(result, {emitter.scalar(tile)});
}

void emitMbarrierArrive(Emitter &emitter, MbarrierArriveOp op) {
  llvm::IRBuilder<> &ir = emitter.ir;
  // One lane speaks for the warp, so the others' reads must be over.
  ptx::syncWarp(ir);
  llvm::Value *speaks = ir.CreateICmpEQ(emitter.lane(), ir.getInt32(0));
  ptx::SharedAddress mbarrier = mbarrierAt(emitter, op.getMbarriers(), op.getIndex());
  ptx::arrive(ir, mbarrier, ir.CreateAnd(speaks, emitter.scalar(op.getEnabled())));
}

void emitMbarrierSignal(Emitter &emitter, MbarrierSignalOp op) {
  llvm::IRBuilder<> &ir = emitter.ir;
  ptx::SharedAddress mbarrier = mbarrierAt(emitter, op.getMbarriers(), op.getIndex());
  if (attribute::OrdersCluster.of(op))
    ptx::fenceCluster(ir);
  if (op.getBlock())
    ptx::arriveInBlock(ir, ptx::inBlock(ir, mbarrier, emitter.scalar(op.getBlock())), op.getCount(),
                       op.getBytes());
  else if (std::optional<uint32_t> bytes = op.getBytes())
    ptx::arriveExpecting(ir, mbarrier, *bytes);
  else
    ptx::arrive(ir, mbarrier, nullptr, op.getCount());
}

} // namespace despina::gpu
