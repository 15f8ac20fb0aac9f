// Accesses: loads, stores and atomics on the user's memory. A lane that is off touches nothing.
#pragma once

#include "cpu/lower/Atomics.h"
#include "cpu/lower/Bounds.h"
#include "cpu/lower/Lanes.h"

namespace despina::cpu::lower {

/// Returns the lanes of a load's result.
llvm::Value *emitTransfer(Lanes &lanes, mlir::Operation *op, std::optional<EvenAddresses> even);
llvm::Value *emitUpdate(Lanes &lanes, mlir::Operation *op, std::optional<EvenAddresses> even,
                        Atomics &atomics);
/// What an access gives where its mask is false; null for a store.
llvm::Value *resultWhenOff(Lanes &lanes, mlir::Operation *op);

void emitScalarAccess(Emitter &emitter, mlir::Operation *op);

} // namespace despina::cpu::lower
