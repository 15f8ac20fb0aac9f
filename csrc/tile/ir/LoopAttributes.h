// The attributes of loops that only one pass reads. The others are in Tile.h.
#pragma once

#include <llvm/ADT/StringRef.h>

namespace despina::tile {

/// On an `scf.while` that stands for a `for` with an early exit. Its first value counts up by a
/// positive step, and is not used afterwards. It may also have the attributes of an `scf.for`.
inline constexpr llvm::StringLiteral CountedAttr = "tile.counted";
/// How many copies of an `scf.for`'s body the user would like in each iteration.
inline constexpr llvm::StringLiteral UnrollAttr = "tile.unroll";

} // namespace despina::tile
