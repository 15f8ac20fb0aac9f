// Sends each op of the gpu dialect to the code that emits it.
#include "gpu/emit/Accesses.h"
#include "gpu/emit/ConvertLayout.h"
#include "gpu/emit/Dots.h"
#include "gpu/emit/Padding.h"
#include "gpu/emit/Pipelines.h"
#include "gpu/emit/SharedTile.h"
#include "gpu/emit/ptx/Async.h"
#include "gpu/ir/SharedUse.h"

#include <llvm/ADT/TypeSwitch.h>

namespace despina::gpu {

static void emitStage(Emitter &emitter, StageOp op) {
  llvm::IRBuilder<> &ir = emitter.ir;
  llvm::Value *offset =
      ir.CreateMul(emitter.scalar(op.getIndex()), ir.getInt32(stageStride(allocationOf(op))));
  emitter.set(op, {ir.CreateAdd(emitter.scalar(op.getRing()), offset)});
}

static auto idleIn(mlir::Value tile) {
  return [axes = axesOf(tile)](uint32_t element) { return isIdle(axes, element); };
}

void emitGpuOp(Emitter &emitter, mlir::Operation *operation) {
  llvm::TypeSwitch<mlir::Operation *>(operation)
      .Case<AllocOp, SignalsOp>([&](auto op) { emitter.set(op, {emitter.sharedAddress(op)}); })
      .Case([&](StageOp op) { emitStage(emitter, op); })
      .Case([&](ViewOp op) { emitter.set(op, {emitter.scalar(op.getSource())}); })
      .Case([&](SharedLoadOp op) {
        emitter.set(op, SharedTile(emitter, op.getSource()).load(layoutOf(op), idleIn(op)));
      })
      .Case([&](SharedStoreOp op) {
        SharedTile(emitter, op.getDestination())
            .store(layoutOf(op.getValue()), emitter.get(op.getValue()), idleIn(op.getValue()));
      })
      .Case([&](ConvertLayoutOp op) { emitConvertLayout(emitter, op); })
      .Case([&](PadOp op) { emitPad(emitter, op); })
      .Case([&](ProxyFenceOp) { ptx::fenceAsyncProxy(emitter.ir); })
      .Case([&](PrefetchOp op) { emitPrefetch(emitter, op); })
      .Case([&](AsyncCopyOp op) { emitAsyncCopy(emitter, op); })
      .Case([&](AsyncCommitOp) { ptx::commitCopies(emitter.ir); })
      .Case([&](AsyncWaitOp op) { ptx::waitForCopies(emitter.ir, op.getPending()); })
      .Case([&](WgmmaOp op) { emitWgmma(emitter, op); })
      .Case([&](WgmmaWaitOp op) { emitWgmmaWait(emitter, op); })
      .Case([&](MmaOp op) { emitMma(emitter, op); })
      .Case([&](FmaDotOp op) { emitFmaDot(emitter, op); })
      .Case([&](SpecializeOp op) { emitSpecialize(emitter, op); })
      .Case([&](SignalWaitOp op) { emitSignalWait(emitter, op); })
      .Case([&](SignalArriveOp op) { emitSignalArrive(emitter, op); })
      .Case([&](AsyncArriveOp op) { emitAsyncArrive(emitter, op); })
      .Case([&](TurnOp op) { emitTurn(emitter, op); })
      .Case([&](TmaLoadOp op) { emitTmaLoad(emitter, op); })
      .Default([](mlir::Operation *op) {
        throw CompilerBug("cannot emit " + op->getName().getStringRef().str());
      });
}

} // namespace despina::gpu
