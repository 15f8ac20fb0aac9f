// Pressure: reorder arithmetic that would not fit in a thread's registers.
//
//   a0 = f(x0); a1 = f(x1); b0 = g(a0); b1 = g(a1)        a0 = f(x0); b0 = g(a0); store(b0)
//   store(b0); store(b1)                            ==>   a1 = f(x1); b1 = g(a1); store(b1)
//
// Tiles are emitted an op at a time, so every intermediate tile is whole at once. ptxas starts from
// that order, and if it is far too large for the registers, spills rather than find a better one.
//
// Always legal: only instructions without effects move, and only within their block.
#pragma once

#include <llvm/IR/Function.h>

namespace despina::gpu {

/// For a thread that has so many `registers`. Returns whether it changed anything.
bool relievePressure(llvm::Function &kernel, unsigned registers);

} // namespace despina::gpu
