// Asynchronous copies, the mbarriers that track them, and a producer warp's needs.
#pragma once

#include "gpu/emit/ptx/Shared.h"

namespace despina::gpu::ptx {

/// If `condition` holds, starts copying 4, 8 or 16 bytes. `part` is null to read them all, an
/// `i32` that says how many to read, or an `i1` that is true to read none. The rest arrive as
/// zeros.
void copyAsync(llvm::IRBuilder<> &ir, SharedAddress destination, llvm::Value *source,
               unsigned bytes, llvm::Value *condition, llvm::Value *part);
void commitCopies(llvm::IRBuilder<> &ir);
void waitForCopies(llvm::IRBuilder<> &ir, unsigned pending);
void fenceAsyncProxy(llvm::IRBuilder<> &ir);

void initMbarrier(llvm::IRBuilder<> &ir, SharedAddress mbarrier, unsigned arrivals);
void invalidateMbarrier(llvm::IRBuilder<> &ir, SharedAddress mbarrier);
void waitForMbarrier(llvm::IRBuilder<> &ir, SharedAddress mbarrier, llvm::Value *parity);
/// The same by polling, which is all that sm_80 has. Gives whether the phase ended in time, if
/// `milliseconds` is not 0.
llvm::Value *pollMbarrier(llvm::IRBuilder<> &ir, SharedAddress mbarrier, llvm::Value *parity,
                          unsigned milliseconds);
/// A `count` above 1 needs sm_90.
void arrive(llvm::IRBuilder<> &ir, SharedAddress mbarrier, llvm::Value *condition,
            unsigned count = 1);
/// Arrives when this thread's earlier copies are done.
void arriveAfterCopies(llvm::IRBuilder<> &ir, SharedAddress mbarrier, bool uncounted);
void arriveExpecting(llvm::IRBuilder<> &ir, SharedAddress mbarrier, uint32_t bytes);
/// Counts bytes that were expected, and will not come.
void forgoBytes(llvm::IRBuilder<> &ir, SharedAddress mbarrier, llvm::Value *bytes);

/// Coordinates run innermost first. With `namesBlock`, it says that the destination is this
/// block's.
void loadBox(llvm::IRBuilder<> &ir, SharedAddress destination, llvm::Value *tensorMap,
             llvm::ArrayRef<llvm::Value *> coordinates, SharedAddress mbarrier, bool namesBlock,
             llvm::Value *multicast = nullptr);
void prefetchTensorMap(llvm::IRBuilder<> &ir, llvm::Value *tensorMap);

/// True in exactly one lane of the warp.
llvm::Value *electLane(llvm::IRBuilder<> &ir);
/// Waits until the kernel before this one in its stream has ended.
void awaitPredecessor(llvm::IRBuilder<> &ir);
/// Waits for every thread of the program, the producer's too.
void syncAllThreads(llvm::IRBuilder<> &ir);
/// A named barrier, at which some of `threads` wait and the others only arrive.
void syncBarrier(llvm::IRBuilder<> &ir, llvm::Value *barrier, unsigned threads,
                 llvm::Value *condition);
void arriveAtBarrier(llvm::IRBuilder<> &ir, llvm::Value *barrier, unsigned threads,
                     llvm::Value *condition);
/// Changes the warpgroup's registers per thread.
void growRegisters(llvm::IRBuilder<> &ir, unsigned count);
void shrinkRegisters(llvm::IRBuilder<> &ir, unsigned count);

} // namespace despina::gpu::ptx
