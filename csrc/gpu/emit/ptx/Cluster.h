// The blocks of a cluster, and one another's shared memory.
#pragma once

#include "gpu/emit/ptx/Shared.h"

namespace despina::gpu::ptx {

llvm::Value *blockRank(llvm::IRBuilder<> &ir);
/// Also publishes the mbarriers that this thread has initialised. A `relaxed` one orders no more.
void syncCluster(llvm::IRBuilder<> &ir, bool relaxed);
void fenceCluster(llvm::IRBuilder<> &ir);
void fenceAsyncProxyInCluster(llvm::IRBuilder<> &ir);

/// What stands at `address` in the block of that rank, as the two functions below take it.
llvm::Value *inBlock(llvm::IRBuilder<> &ir, SharedAddress address, llvm::Value *rank);
/// One element of up to 8 bytes.
Words loadFromBlock(llvm::IRBuilder<> &ir, llvm::Value *address, unsigned bytes);
/// Arrives `count` times, or once while expecting `bytes`.
void arriveInBlock(llvm::IRBuilder<> &ir, llvm::Value *mbarrier, unsigned count,
                   std::optional<uint32_t> bytes);

} // namespace despina::gpu::ptx
