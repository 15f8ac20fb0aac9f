// Plan: every decision about a kernel that is made before any code is written.
#pragma once

#include "cpu/lower/Prefetching.h"
#include "cpu/lower/Scratch.h"

namespace despina::cpu::lower {

/// The uncommon cases of one access take LLVM up to 10 ms, so a kernel with more shares their code.
inline constexpr unsigned MaxAccessesInFull = 32;

unsigned countTileAccesses(mlir::Operation *root);

struct Plan {
  Plan(mlir::func::FuncOp kernel, const Options &options);

  /// `view`, which is a held tile or a view of one, given where that tile is.
  Buffer viewOf(mlir::Value view, llvm::function_ref<Buffer(mlir::Value)> bufferOf) const;

  /// The 32-bit lanes of one native vector. Vectors of other types have as many.
  int64_t lanes;
  Recomputation recomputation;
  Schedule schedule;
  Layouts layouts;
  Scratch scratch;
  std::vector<Stream> streams;
  /// Whether its atomics lock each page that they come to.
  bool locksPages = false;
  /// Whether it has so many accesses that their uncommon cases must share code, to compile quickly.
  bool savesCode = false;
};

} // namespace despina::cpu::lower
