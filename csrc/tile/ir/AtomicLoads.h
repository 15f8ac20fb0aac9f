// An atomic load is a volatile `tile.load` that also has an ordering and a scope.
#pragma once

#include <llvm/ADT/StringRef.h>

namespace despina::tile {

/// An `OrderingAttr`, relaxed or acquire.
inline constexpr llvm::StringLiteral LoadOrderingAttr = "tile.ordering";
/// A `ScopeAttr`.
inline constexpr llvm::StringLiteral LoadScopeAttr = "tile.scope";

} // namespace despina::tile
