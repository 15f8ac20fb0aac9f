// LineTable: the numbers by which a profiled kernel's code tells its source lines apart.
//
// `markLines` lists the lines in an attribute, so that the list is part of the cache's key, and a
// back end needs no option.
#pragma once

#include "tile/ir/Tile.h"

#include <llvm/ADT/StringMap.h>

namespace despina::tile {

/// The innermost position that is not in Despina's own library of kernel functions.
SourcePosition userPosition(mlir::Location location);

class LineTable {
public:
  /// Nothing unless the kernel is being profiled.
  static std::optional<LineTable> of(mlir::func::FuncOp kernel);

  /// Zero is the line of the kernel's `def`, which also stands for any unknown line.
  unsigned numberOf(mlir::Location location) const;
  unsigned size() const { return numbers.size(); }

  /// The parameter that points to the clocks, if there is one.
  mlir::Value clocks;

private:
  llvm::StringMap<unsigned> numbers;
};

} // namespace despina::tile
