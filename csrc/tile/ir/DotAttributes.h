// The attribute of a dot that only the GPU back end reads.
#pragma once

#include <llvm/ADT/StringRef.h>

namespace despina::tile {

/// On an `IEEE` dot of `f32`: "tf32x3", "bf16x3" or "bf16x6". The dot may be computed as that many
/// products of its operands' parts. Plain `f32` arithmetic is at least as accurate.
inline constexpr llvm::StringLiteral SplitAttr = "tile.split";

} // namespace despina::tile
