// The gpu dialect. Each op's meaning is given with its definition, in Gpu.td.
#pragma once

#include "gpu/layout/Layout.h"
#include "tile/ir/Tile.h"

#include "gpu/ir/GpuDialect.h.inc"
#include "gpu/ir/GpuEnums.h.inc"
#define GET_ATTRDEF_CLASSES
#include "gpu/ir/GpuAttrs.h.inc"
#define GET_TYPEDEF_CLASSES
#include "gpu/ir/GpuTypes.h.inc"
#define GET_OP_CLASSES
#include "gpu/ir/GpuOps.h.inc"

namespace despina::gpu {

/// On an op that owns shared memory: where it starts, in bytes.
inline constexpr llvm::StringLiteral OffsetAttr = "gpu.offset";
/// On a ring: the bytes of each stage that are in use, if the rest is padding that nothing touches.
inline constexpr llvm::StringLiteral StageBytesAttr = "gpu.stage_bytes";
/// On a load: it is issued before any instruction that follows it.
inline constexpr llvm::StringLiteral PinnedAttr = "gpu.pinned";

/// On the loop with which a persistent kernel runs one program after another.
inline constexpr llvm::StringLiteral ProgramsAttr = "gpu.programs";

/// On a `tile.load` that a producer is to copy.
inline constexpr llvm::StringLiteral ProducedAttr = "gpu.produced";

/// The warps over which the tiles at `op` are spread: the producer's, or the kernel's `numWarps`.
unsigned warpsAt(mlir::Operation *op, unsigned numWarps);
/// Whether the producer copies with all its threads, and not just through TMA.
bool makesCopies(SpecializeOp specialize);

inline bool isTile(mlir::Value value) { return mlir::isa<mlir::RankedTensorType>(value.getType()); }

/// Requires a tile that has been given a layout.
const Layout &layoutOf(mlir::Value tile);
mlir::RankedTensorType withLayout(mlir::Type tile, const Layout &layout);

/// The tile type of a value in registers or in shared memory.
mlir::RankedTensorType tileTypeOf(mlir::Value value);
inline Axes axesOf(mlir::Value value) { return Axes(tileTypeOf(value).getShape()); }

/// Whether `value` is a tile in registers with an extent that is no power of two.
inline bool hasPadding(mlir::Value value) {
  return !llvm::all_of(tile::shapeOf(value.getType()), llvm::isPowerOf2_64);
}

/// The allocation that a ring or a shared tile belongs to; null for any other value.
AllocOp allocationOf(mlir::Value shared);

/// The ops that take `shared`, or a stage or view of it, other than to make such a stage or view.
llvm::SmallVector<mlir::Operation *> accessorsOf(mlir::Value shared);

/// For a broadcast, reshape or permute: from each element of the result to its source.
LinearMap sourceMap(mlir::Operation *rearrange);

} // namespace despina::gpu
