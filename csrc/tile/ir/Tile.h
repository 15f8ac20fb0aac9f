// The tile dialect. Each op's meaning is given with its definition, in the .td files beside this.
#pragma once

#include "support/Error.h"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/Dialect/SCF/IR/SCF.h>
#include <mlir/IR/TypeUtilities.h>

namespace despina::tile {

inline constexpr llvm::StringLiteral NameAttr = "tile.name";
inline constexpr llvm::StringLiteral DivisibilityAttr = "tile.divisibility";
inline constexpr llvm::StringLiteral NumStagesAttr = "tile.num_stages";
inline constexpr llvm::StringLiteral FlattenAttr = "tile.flatten";
inline constexpr llvm::StringLiteral WarpSpecializeAttr = "tile.warp_specialize";

/// A tile's extents; none for a scalar.
llvm::ArrayRef<int64_t> shapeOf(mlir::Type type);
/// A scalar or tile shaped like `type`, of `element`.
mlir::Type withElement(mlir::Type type, mlir::Type element);
mlir::Type pointersTo(mlir::Type values);
mlir::Type maskFor(mlir::Type values);
/// The width of a scalar, or of a tile's elements. Pointers have 64 bits.
unsigned elementBits(mlir::Type type);
/// The space that one element takes in memory. A boolean takes a byte.
inline unsigned elementBytes(mlir::Type type) { return (elementBits(type) + 7) / 8; }

/// The source line that `location` names, then the calls that led to it.
std::vector<SourcePosition> sourceStack(mlir::Location location);

} // namespace despina::tile

#include "tile/ir/TileDialect.h.inc"
#include "tile/ir/TileEnums.h.inc"
#define GET_TYPEDEF_CLASSES
#include "tile/ir/TileTypes.h.inc"
#define GET_OP_CLASSES
#include "tile/ir/TileOps.h.inc"
