// Tensor-core instructions.
#pragma once

#include "gpu/emit/ptx/Shared.h"

namespace despina::gpu::ptx {

enum class MatrixType : uint8_t { F16, BF16, TF32, E4M3, E5M2, S8, E2M1 };

struct MatrixTypes {
  MatrixType a, b;
};

/// A word of scales for each operand, in which `count` bytes cover 32 bytes of K. Four are e4m3,
/// and fewer are e8m0.
struct MmaScales {
  llvm::Value *a = nullptr, *b = nullptr;
  unsigned count = 0;
};

/// `a @ b + acc` on a 16x8 result and 32 bytes of K. The accumulator is `float`, or `i32` for S8.
Words mma(llvm::IRBuilder<> &ir, MatrixTypes types, llvm::ArrayRef<llvm::Value *> a,
          llvm::ArrayRef<llvm::Value *> b, llvm::ArrayRef<llvm::Value *> acc, MmaScales scales);

struct WgmmaOperand {
  /// Four words of a left operand. Otherwise it is in shared memory, and its descriptor is
  /// `descriptor` plus the `i32` `start`.
  Words fragment;
  llvm::Value *start = nullptr;
  uint64_t descriptor = 0;
  bool transposed = false;
};

/// 64 rows of a product, and twice as many columns as `acc` has values. Where the operands are
/// floats, an `i32` of `acc` is two `float16` values.
struct WgmmaBlock {
  Words acc;
  /// The operands for each 32 bytes of K.
  llvm::SmallVector<std::pair<WgmmaOperand, WgmmaOperand>> steps;
};

/// Fences, starts every block and commits them as one group; then updates each `acc`. If
/// `accumulates`, an `i1`, is null, only their number and type matter. It is one statement, so that
/// LLVM cannot define an operand after the fence. If `stepwise`, each step has a fence of its own,
/// which lets ptxas start it before the later steps' operands are ready. With `depth`, an
/// unsigned number of elements along K, the steps from there on are left out, but never the first.
void wgmma(llvm::IRBuilder<> &ir, MatrixTypes types, llvm::MutableArrayRef<WgmmaBlock> blocks,
           llvm::Value *accumulates, bool stepwise, llvm::Value *depth);

/// Passes `registers` through, because nothing else would keep their uses below the wait.
Words wgmmaWait(llvm::IRBuilder<> &ir, llvm::ArrayRef<llvm::Value *> registers, unsigned pending);

} // namespace despina::gpu::ptx
