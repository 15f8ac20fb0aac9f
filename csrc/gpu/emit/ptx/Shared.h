// Moves between registers and shared memory. Data travels as `i32` words.
#pragma once

#include <llvm/IR/IRBuilder.h>

namespace despina::gpu::ptx {

using Words = llvm::SmallVector<llvm::Value *, 8>;

/// An `i32` address in shared memory, plus a constant that the instruction adds for free.
struct SharedAddress {
  llvm::Value *base;
  uint32_t offset = 0;
};

/// `bytes` is a power of two up to 16. Fewer than 4 lie in the low bits of one word.
Words loadShared(llvm::IRBuilder<> &ir, SharedAddress address, unsigned bytes);
void storeShared(llvm::IRBuilder<> &ir, SharedAddress address, llvm::ArrayRef<llvm::Value *> words,
                 unsigned bytes, llvm::Value *condition);

/// One, two or four 8x8 matrices of 16-bit elements, one word of each per thread.
Words loadMatrices(llvm::IRBuilder<> &ir, SharedAddress address, unsigned count, bool transposed);
void storeMatrices(llvm::IRBuilder<> &ir, SharedAddress address,
                   llvm::ArrayRef<llvm::Value *> words, bool transposed);

/// Waits for the warp's lanes, and orders their memory accesses.
void syncWarp(llvm::IRBuilder<> &ir);

} // namespace despina::gpu::ptx
