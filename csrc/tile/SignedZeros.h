// Keeps LLVM's instruction selection from changing the sign of a zero.
#pragma once

namespace llvm {
class Module;
} // namespace llvm

namespace despina::tile {

/// It takes `x < y ? x : y` for a minimum, which differs when the two are zeros of opposite signs.
/// Call this after the last pass over the IR.
void keepSelectsOfZeros(llvm::Module &module);

} // namespace despina::tile
