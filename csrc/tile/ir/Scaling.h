// The microscaling formats in which a `tile.dot` can take its operands.
#pragma once

#include "tile/ir/Tile.h"

namespace despina::tile {

enum class Scaling : uint8_t {
  Mxfp8, ///< 8-bit floats, with an e8m0 scale for each 32
  Mxfp4, ///< e2m1, with an e8m0 scale for each 32
  Nvfp4  ///< e2m1, with an e4m3 scale for each 16
};

/// The bytes along K that one scale covers.
inline unsigned bytesPerScale(Scaling scaling) { return 32U >> unsigned(scaling); }

/// Nothing if matrices and scales of these types are in no such format.
inline std::optional<Scaling> scalingOf(mlir::RankedTensorType a, mlir::RankedTensorType b,
                                        mlir::RankedTensorType aScales,
                                        mlir::RankedTensorType bScales) {
  mlir::Type left = a.getElementType(), right = b.getElementType(),
             scale = aScales.getElementType();
  bool arePacked = left.isInteger(8) && right.isInteger(8);
  std::optional<Scaling> scaling;
  if (scale.isInteger(8) && left.isFloat(8) && right.isFloat(8))
    scaling = Scaling::Mxfp8;
  else if (arePacked && (scale.isInteger(8) || mlir::isa<mlir::Float8E4M3FNType>(scale)))
    scaling = scale.isInteger() ? Scaling::Mxfp4 : Scaling::Nvfp4;
  if (!scaling || a.getRank() != 2 || b.getRank() != 2 || a.getDimSize(1) != b.getDimSize(0) ||
      a.getDimSize(1) % bytesPerScale(*scaling) != 0 || bScales.getElementType() != scale)
    return std::nullopt;
  int64_t groups = a.getDimSize(1) / bytesPerScale(*scaling);
  bool fit = aScales.getShape().equals({a.getDimSize(0), groups}) &&
             bScales.getShape().equals({b.getDimSize(1), groups});
  return fit ? scaling : std::nullopt;
}

} // namespace despina::tile
