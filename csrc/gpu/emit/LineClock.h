// LineClock: has a profiled kernel read the SM's clock wherever its line or its activity changes.
//
// It works on the finished schedule, so what is timed has the pipelines, layouts and warp roles of
// the ordinary kernel. support/LineClocks.h lays out the result.
#pragma once

#include "gpu/emit/Emitter.h"
#include "support/LineClocks.h"
#include "tile/instrument/LineTable.h"

namespace despina::gpu {

class LineClock {
public:
  /// Starts the clock at the builder's place.
  LineClock(Emitter &emitter, tile::LineTable lines);

  /// Called before `op` is emitted, and after all of `block` is.
  void enter(mlir::Operation *op);
  void leave(mlir::Block &block);
  /// Times what `emit` writes as a wait at a barrier, on the current line.
  void timeBarrier(llvm::function_ref<void()> emit);
  void finish();

private:
  void awaitLoad(mlir::Value loaded);
  void awaitOtherLines(mlir::Operation *load);
  void switchTo(unsigned line, clocks::Activity activity);
  llvm::AllocaInst *variable(llvm::Value *initial);

  Emitter &emitter;
  llvm::IRBuilder<> &ir;
  tile::LineTable lines;
  llvm::Value *keepsTime, *cycles, *timeline;
  /// The running segment, the clock as it began, and the room that the timeline has left.
  llvm::AllocaInst *segment, *start, *room;
  /// What was emitted last. It is what is running, if the builder is still in the same block.
  struct {
    llvm::BasicBlock *block = nullptr;
    unsigned line = 0;
    clocks::Activity activity = clocks::Activity::Work;
  } latest;
  llvm::DenseSet<mlir::Value> awaited;
};

} // namespace despina::gpu
