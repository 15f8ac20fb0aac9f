// Dot: matrix products of operands that are in memory.
//
// Operands are read where they lie, in a tensor or in the scratch area, by rows or by columns. The
// product packs what is worth packing, so a caller should copy a tile only to mask or compute it.
#pragma once

#include "cpu/Target.h"

#include <llvm/IR/IRBuilder.h>
#include <mlir/IR/Types.h>

namespace despina::cpu {

/// A batch of matrices, each made of contiguous lines: its rows, or if `transposed` its columns.
struct Matrix {
  llvm::Value *base = nullptr;
  /// The `i64` numbers of elements from one line, and from one matrix, to the next. Any value will
  /// do; constants give better code. Without a `batchStride`, matrices follow each other.
  llvm::Value *lineStride = nullptr;
  llvm::Value *batchStride = nullptr;
  /// Where the next product will probably find this operand, with the same strides. It is only
  /// prefetched, so any address will do. Optional.
  llvm::Value *next = nullptr;
};

/// All that is known of a product when compiling. The element types are those of `tile.dot`.
struct DotShape {
  int64_t batch = 1, m = 1, n = 1, k = 1;
  mlir::Type a, b, result;
  bool aIsTransposed = false;
  bool bIsTransposed = false;
  /// Whether `DotOperands::depth` may be given, which takes more scratch.
  bool mayBeDeep = false;
};

struct DotOperands {
  Matrix a, b;
  /// Zero if it has no base. It is laid out by rows, and is either `result` itself or apart from
  /// it.
  Matrix addend;
  /// Laid out by rows, and apart from `a` and `b`.
  Matrix result;
  /// `dotScratchBytes` bytes, aligned to `ScratchAlignment`, which are free again afterwards.
  llvm::Value *scratch = nullptr;
  /// An `i64` K to use in place of the shape's, of which it is a positive multiple. Optional.
  llvm::Value *depth = nullptr;
  /// How much of the result is needed, as `i64`s. The rest may be left as it was. Optional.
  llvm::Value *rows = nullptr, *columns = nullptr;
};

uint64_t dotScratchBytes(const Target &target, const DotShape &shape);

/// `result = a @ b + addend`. It touches no element outside the matrices, and adds no block to the
/// caller's function: equal products share one function, which this calls.
void emitDot(llvm::IRBuilder<> &builder, const Target &target, const DotShape &shape,
             const DotOperands &operands);

} // namespace despina::cpu
