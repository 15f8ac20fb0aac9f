// Plans the tensor map through which TMA can do a `tile.read` or a `tile.write`.
//
// A map is made by the launcher, so its base, extents and strides must be the same in every
// program. A base that is not (a batch, a head, a loaded index) is written as a parameter plus a
// distance, and the distance becomes two more coordinates, with a box of one element each:
//
//   distance = low * 16 + high * 2^34      0 <= low, high < 2^30
//
// TMA's addresses wrap at 64 bits, so this reaches every aligned address and needs no guard.
// An unchecked axis joins the base too: its extent is the tile's, and its coordinate is zero.
//
// So does an axis whose extent varies, as a sequence's length does. The map then has a *window* as
// long as the tile. To read `n` rows, the box starts `n` rows before the window's end, and the base
// moves back to match. The rest of the box lies past the end, and is filled with zeros.
#pragma once

#include "support/Remark.h"
#include "tile/analysis/Guards.h"

namespace despina::tile {

class FactAnalysis;

struct TensorMapPlan {
  /// `box` is the whole tile and `swizzleBytes` is zero. The caller may change both, and may add
  /// to a coordinate to move part of the tile.
  TensorMapRecipe recipe;
  /// The map's axis for each axis of the tile. Any later ones hold the distance.
  llvm::SmallVector<int32_t> axes;
  /// Of the tile's first element, as `i32`, innermost first.
  llvm::SmallVector<mlir::Value> coordinates;
  bool hasWindow = false;
  /// Why there is no plan, if there is none. Nothing was then built or assumed.
  const Reason *refusal = nullptr;
};

/// Builds the coordinates just before the op, and assumes what the plan relies on, except for what
/// the launcher checks of every map.
TensorMapPlan planTensorMap(mlir::Operation *access, GuardBuilder &guards, bool allowsWindows);

/// The refusal that `planTensorMap` would give. It builds and assumes nothing.
const Reason *whyNoTensorMap(mlir::Operation *access, const FactAnalysis &facts,
                             GuardBuilder &guards, bool allowsWindows);

} // namespace despina::tile
