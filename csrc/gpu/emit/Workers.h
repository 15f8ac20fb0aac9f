// Forks, and the worker warps that wait for them.
//
// Workers leave the kernel's own warps at its start. All meet at barrier 0 at each fork and each
// rejoin. Unless the fork `isOnlyFork`, workers go round a loop, and read from the mailbox which
// fork to run, or whether to attend a cluster barrier or to exit.
#pragma once

#include "gpu/emit/Emitter.h"

namespace despina::gpu {

/// Emits a kernel that may have workers.
void emitKernelBody(Emitter &emitter, mlir::func::FuncOp kernel);

// What the kernel's own warps do.
void emitFork(Emitter &emitter, ForkOp op);
void emitRejoin(Emitter &emitter, RejoinOp op);
void emitClusterBarrier(Emitter &emitter, ClusterBarrierOp op);

/// Comments for the top of the PTX, from which the simulator names each warp's role.
std::string describeRoles(mlir::func::FuncOp kernel);

} // namespace despina::gpu
