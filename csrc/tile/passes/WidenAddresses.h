// WidenAddresses: compute the offsets into tensors of over 2^31 elements in 64 bits.
//
//   offset(%p, %row * %pitch + %col)  ==>  offset(%p, ext(%row) * ext(%pitch) + ext(%col))
//
// WideningPlan.h says which integers those are. Each gets a 64-bit twin, so other users keep the
// value that wraps. Comparisons and the bounds of loops are widened in place. A box keeps its
// 32-bit offsets, and its base takes the rest.
//
// The IR knows no signedness, so the frontend leaves marks: `tile.hint` ops with one of the
// attributes below.
//
// This header names no MLIR header, since the frontend runs the pass.
//
// Requires: the frontend's IR.
// Ensures:  no mark is left.
#pragma once

#include "tile/Builder.h"

namespace despina::tile {

/// Widening stops here: the marked value is taken as it is.
inline constexpr std::string_view SealedMark = "tile.sealed";
/// The marked `i32` is unsigned, so it is not negative when it is widened.
inline constexpr std::string_view UnsignedMark = "tile.unsigned";
/// The marked `i64` bounds a loop or is its index. If it is widened, that is for all its users.
inline constexpr std::string_view ExactMark = "tile.exact";

/// On a comparison `extent > INT32_MAX`, which is true of few launches.
inline constexpr std::string_view HugeExtentAttr = "tile.huge_extent";

/// On a parameter that is a large tensor.
inline constexpr std::string_view LargeAttr = "tile.large";

/// False if widening is sure to leave `value` as it is. Its kernel may be unfinished.
bool mayBeWidened(Builder::Value value);

void widenAddresses(Module &module, std::span<const unsigned> largeParameters);

} // namespace despina::tile
