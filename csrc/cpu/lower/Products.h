// Products: find the operands of a dot in memory, and hand them to the dot kernel.
//
// An operand is read where it lies. For a tile that is loaded only to be multiplied, that is the
// tensor itself, whenever its pointers turn out to form a plain matrix and its mask to be true.
#pragma once

#include "cpu/lower/Emitter.h"

namespace despina::cpu::lower {

/// It needs the plan's layouts, but not its scratch.
int64_t productWorkspaceBytes(const Plan &plan, const Target &target, const Step &dot);

void emitProduct(Emitter &emitter, const Step &dot);

} // namespace despina::cpu::lower
