// Accesses: loads, stores and atomics on the user's memory. A lane that is off touches nothing.
#pragma once

#include "cpu/lower/Lanes.h"

namespace despina::cpu::lower {

/// Where the lanes of one access point, if speculation has shown that they are evenly spaced.
struct EvenAddresses {
  llvm::Value *first;
  /// An `i64` number of elements.
  llvm::Value *stride;
};

/// Returns the lanes of the result, if there is one.
llvm::Value *emitAccess(Lanes &lanes, mlir::Operation *op, std::optional<EvenAddresses> even);
void emitScalarAccess(Emitter &emitter, mlir::Operation *op);

} // namespace despina::cpu::lower
