// What emission and the passes both need to know of a kernel's forks.
#pragma once

#include "gpu/ir/Gpu.h"

namespace despina::gpu {

/// A mailbox starts with the number of the fork that workers are to run next, and then has one
/// slot for each scalar that is passed.
inline constexpr unsigned MailboxSlotBytes = 8;
/// The fewest registers that `setmaxnreg` takes, which is what idle warps keep.
inline constexpr unsigned IdleRegisters = 24;

llvm::SmallVector<ForkOp, 1> forksOf(mlir::func::FuncOp kernel);

inline RejoinOp rejoinOf(ForkOp fork) { return mlir::cast<RejoinOp>(*fork->user_begin()); }

/// Whether workers know all that they will do without being told: there is one fork, and neither
/// it nor a cluster barrier before it depends on control flow.
bool isOnlyFork(ForkOp fork);

} // namespace despina::gpu
