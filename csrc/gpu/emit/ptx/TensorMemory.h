// The `tcgen05` instructions. An address in tensor memory is an `i32` and an offset.
#pragma once

#include "gpu/emit/ptx/Matrix.h"

namespace despina::gpu::ptx {

struct TensorAddress {
  llvm::Value *base = nullptr;
  uint32_t offset = 0;
};

/// A whole warp runs these. The first leaves the address at `slot`, and is the block's last such.
void allocateColumns(llvm::IRBuilder<> &ir, SharedAddress slot, unsigned columns);
void freeColumns(llvm::IRBuilder<> &ir, llvm::Value *address, unsigned columns);

/// They order this thread's `tcgen05` instructions with the barriers before and after them.
void fenceAfterThreadSync(llvm::IRBuilder<> &ir);
void fenceBeforeThreadSync(llvm::IRBuilder<> &ir);

/// Each thread moves adjacent columns of its own lane. With `secondHalf`, the warp's upper 16
/// threads take the lower 16 lanes too, that many columns further on.
struct TensorRuns {
  llvm::Value *base;
  /// Where each run starts.
  llvm::SmallVector<uint32_t> offsets;
  unsigned columns;
  std::optional<uint32_t> secondHalf;
};

/// Both wait until they are done. The words are those of one run after another.
Words loadTensorMemory(llvm::IRBuilder<> &ir, const TensorRuns &runs);
void storeTensorMemory(llvm::IRBuilder<> &ir, const TensorRuns &runs,
                       llvm::ArrayRef<llvm::Value *> words);

/// One `tcgen05.mma`, over 32 bytes of K.
struct TensorProduct {
  MatrixTypes types;
  unsigned rows, columns;
  /// Whether the accumulator is `f16`, one to a column.
  bool sumsHalves;
  TensorAddress acc;
  /// `a` is in shared memory unless `tensorA` has a base.
  WgmmaOperand a, b;
  TensorAddress tensorA;
  /// An `i1`.
  llvm::Value *accumulates;
  /// How many bytes of scales it takes for a row, as in `MmaScales`, and the first in their column.
  unsigned scaleCount = 0, firstScale = 0;
  TensorAddress aScales, bScales;
};

void tensorMma(llvm::IRBuilder<> &ir, const TensorProduct &product);
void commitProducts(llvm::IRBuilder<> &ir, SharedAddress mbarrier);

} // namespace despina::gpu::ptx
