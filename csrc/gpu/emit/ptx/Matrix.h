// Tensor-core instructions.
#pragma once

#include "gpu/emit/ptx/Shared.h"

namespace despina::gpu::ptx {

enum class MatrixType : uint8_t { F16, BF16, TF32, E4M3, E5M2, S8 };

struct MatrixTypes {
  MatrixType a, b;
};

/// `a @ b + acc` on a 16x8 result and 32 bytes of K. The accumulator is `float`, or `i32` for S8.
Words mma(llvm::IRBuilder<> &ir, MatrixTypes types, llvm::ArrayRef<llvm::Value *> a,
          llvm::ArrayRef<llvm::Value *> b, llvm::ArrayRef<llvm::Value *> acc);

struct WgmmaOperand {
  /// One `i64` descriptor or, for the left operand, four words.
  Words values;
  bool transposed = false;
};

/// Starts `a @ b + acc` on 64 rows, twice as many columns as `acc` has values, and 32 bytes of K.
/// Unless it `accumulates`, only the number and type of the values in `acc` matter.
Words wgmma(llvm::IRBuilder<> &ir, MatrixTypes types, const WgmmaOperand &a, const WgmmaOperand &b,
            llvm::ArrayRef<llvm::Value *> acc, bool accumulates);

/// The fence and the wait pass `registers` through, because nothing else would stop LLVM from
/// moving their definitions below the one, or their uses above the other.
Words wgmmaFence(llvm::IRBuilder<> &ir, llvm::ArrayRef<llvm::Value *> registers);
Words wgmmaWait(llvm::IRBuilder<> &ir, llvm::ArrayRef<llvm::Value *> registers, unsigned pending);
void wgmmaCommit(llvm::IRBuilder<> &ir);

} // namespace despina::gpu::ptx
