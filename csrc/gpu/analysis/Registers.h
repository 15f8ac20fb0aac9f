// How many registers a kernel's threads will need, and how many they can have.
//
// Only ptxas knows for sure, and by then every decision has been made. These estimates need no
// layouts, so the passes that plan a kernel can use them.
#pragma once

#include "gpu/Context.h"
#include "gpu/layout/Fragments.h"

namespace despina::gpu {

/// An estimate of the addresses, loop counters and temporaries beside a thread's tiles.
inline constexpr unsigned ScalarRegisters = 32;

/// The most registers that a thread must hold at once for tiles of data, if `numWarps` share them.
/// Element-wise ops stream, so this is measured at dots, reductions, scans and loops.
unsigned liveRegisters(mlir::func::FuncOp kernel, const Context &context, unsigned numWarps);

/// The registers with which a thread does not spill, and its products can overlap.
unsigned estimateRegisters(mlir::func::FuncOp kernel, const Context &context);

/// The most that each thread of such a program can have.
inline unsigned availableRegisters(unsigned numWarps) {
  return std::min(RegistersPerProcessor / (numWarps * WarpSize), 255U);
}

/// The registers with which a thread that issues its own loads can just do without spilling.
unsigned fewestRegisters(mlir::func::FuncOp kernel, const Context &context);

/// How many programs without a producer an SM has the registers for; at least one.
unsigned programsByRegisters(mlir::func::FuncOp kernel, const Context &context);

/// What each thread of a producer needs to copy that many vectors for every stage, by cp.async.
unsigned registersForCopies(unsigned vectors);

} // namespace despina::gpu
