// Scratch: give each held tile a place in the thread's scratch area.
//
// Tiles whose lives do not overlap share space. A step may also write a result over a tile that it
// reads for the last time, which is how an accumulator stays in one place all round a loop.
#pragma once

#include "cpu/lower/Layouts.h"

namespace despina::cpu::lower {

/// A strided array in the scratch area.
struct Buffer {
  /// In bytes.
  int64_t offset = 0;
  /// In elements.
  Extents strides;

  bool operator==(const Buffer &) const = default;
};

struct Scratch {
  /// Vectors may be read, and written back unchanged, this far past the end of any buffer.
  static constexpr int64_t Slack = 4096;

  llvm::DenseMap<mlir::Value, Buffer> buffers;
  /// The copies of tiles that one step reads in another layout.
  llvm::DenseMap<const Step *, llvm::SmallVector<std::pair<mlir::Value, Buffer>, 1>> transposed;
  /// The offset of each dot's working space.
  llvm::DenseMap<const Step *, int64_t> workspaces;
  int64_t bytes = 0;
};

/// `workspaceBytes` is asked about each dot.
Scratch planScratch(mlir::func::FuncOp kernel, const Schedule &schedule, const Layouts &layouts,
                    llvm::function_ref<int64_t(const Step &)> workspaceBytes);

/// The pairs of a value that `op` passes on, and the value that receives it. `op` is a loop, or
/// ends a block of a loop or a conditional.
llvm::SmallVector<std::pair<mlir::Value, mlir::Value>> movesOf(mlir::Operation *op);

} // namespace despina::cpu::lower
