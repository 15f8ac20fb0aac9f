// The gpu dialect. GpuBase.td describes its levels, and each op's meaning is in its definition.
#pragma once

#include "gpu/layout/Layout.h"
#include "gpu/layout/Placement.h"
#include "support/LaunchRecipe.h"
#include "tile/ir/Tile.h"

namespace despina {

llvm::hash_code hash_value(const TensorMapRecipe &map); // NOLINT(readability-identifier-naming)
llvm::hash_code hash_value(const LaunchGuards &guards); // NOLINT(readability-identifier-naming)

namespace gpu {

struct SharedMemory : mlir::SideEffects::Resource::Base<SharedMemory> {
  llvm::StringRef getName() final { return "shared memory"; }
};

struct TensorMemory : mlir::SideEffects::Resource::Base<TensorMemory> {
  llvm::StringRef getName() final { return "tensor memory"; }
};

struct Progress : mlir::SideEffects::Resource::Base<Progress> {
  llvm::StringRef getName() final { return "progress"; }
};

} // namespace gpu
} // namespace despina

#include "gpu/ir/GpuDialect.h.inc"
#include "gpu/ir/GpuEnums.h.inc"
#define GET_ATTRDEF_CLASSES
#include "gpu/ir/GpuAttrs.h.inc"
#define GET_TYPEDEF_CLASSES
#include "gpu/ir/GpuTypes.h.inc"
#define GET_OP_CLASSES
#include "gpu/ir/GpuOps.h.inc"

namespace despina::gpu {

inline bool isTile(mlir::Value value) { return mlir::isa<mlir::RankedTensorType>(value.getType()); }

/// Requires a tile that has been given a layout.
const Layout &layoutOf(mlir::Value tile);
mlir::RankedTensorType withLayout(mlir::Type tile, const Layout &layout);

/// The tile type of a value in registers, in shared memory or in tensor memory.
mlir::RankedTensorType tileTypeOf(mlir::Value value);
inline Axes axesOf(mlir::Value value) { return Axes(tileTypeOf(value).getShape()); }

/// Whether `value` is a tile in registers with an extent that is no power of two.
inline bool hasPadding(mlir::Value value) {
  return !llvm::all_of(tile::shapeOf(value.getType()), llvm::isPowerOf2_64);
}

/// The allocation that a ring of tiles, or one of its tiles, belongs to. Null for any other value,
/// and for one that control flow takes from several allocations.
AllocOp allocationOf(mlir::Value buffer);

/// Every allocation that a buffer of any type may be part of.
llvm::SmallVector<AllocOp, 1> allocationsOf(mlir::Value buffer);

/// The ops that take `buffer`, or a stage, view or copy of it, other than to make one of those.
llvm::SmallVector<mlir::Operation *> accessorsOf(mlir::Value buffer);

/// For a broadcast, reshape or permute: from each element of the result to its source.
LinearMap sourceMap(mlir::Operation *rearrange);

} // namespace despina::gpu
