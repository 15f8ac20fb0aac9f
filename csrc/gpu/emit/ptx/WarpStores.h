// TMA stores that a whole warp runs, and one of its lanes issues. It is always the same lane.
#pragma once

#include <llvm/IR/IRBuilder.h>

namespace despina::gpu::ptx {

/// Starts to store or add the box at `source`, as a group of its own, once every lane has got here.
void storeFromWarp(llvm::IRBuilder<> &ir, llvm::Value *source, llvm::Value *tensorMap,
                   llvm::ArrayRef<llvm::Value *> coordinates, bool adds);
/// Waits until all but the newest `pending` groups have been read, or also `written`.
void waitForWarpStores(llvm::IRBuilder<> &ir, unsigned pending, bool written);

} // namespace despina::gpu::ptx
