// StoredPart: find, at run time, the rows and columns of a product that its store will keep.
//
// A tile at a matrix's edge is mostly masked off, and so is every tile of a decoding step. If a
// product reaches only one store, element for element, then whatever lies past the last row or
// column that the store's mask lets through need not be computed.
#pragma once

#include "cpu/lower/Recomputation.h"

namespace despina::cpu::lower {

/// For each axis, the conditions in the store's mask that vary along that axis alone. All are
/// formulas of scalars that are defined before the dot.
using StoredPart = std::array<llvm::SmallVector<Element, 0>, 2>;

StoredPart findStoredPart(tile::DotOp dot, const Recomputation &recomputation);

} // namespace despina::cpu::lower
