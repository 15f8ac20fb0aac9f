// FitStages: work out how many stages fit in shared memory, from the sizes and lifetimes of areas.
//
// A ring's size is its depth times its tile's. The scratch beside the rings depends on layouts, so
// it is known only at the explicit level; but neither it nor any lifetime depends on a depth. One
// lowering therefore tells what every other depth would take.
#pragma once

#include "gpu/Context.h"

namespace despina::gpu {

/// The greatest depth to which the channels behind `lowered` can be limited so that it fits, or 1
/// if two stages are too many.
unsigned depthThatFits(mlir::func::FuncOp lowered, const Context &context);

/// Makes no channel of a kernel at the staged level deeper than `depth`, which is 2 or more.
void limitDepth(mlir::func::FuncOp staged, unsigned depth);

/// What a finished kernel's shared memory and registers allow.
struct Room {
  /// On an SM.
  unsigned programs;
  /// Of its deepest channel.
  unsigned depth;

  auto operator<=>(const Room &) const = default;
};

Room roomOf(mlir::func::FuncOp lowered, const Context &context);
/// The most that it could allow without the rings of its TMA stores.
Room roomWithoutStores(mlir::func::FuncOp lowered, const Context &context);

} // namespace despina::gpu
