// What a profiled kernel needs to time itself.
#pragma once

#include <llvm/IR/IRBuilder.h>

namespace despina::gpu::ptx {

/// The SM's 32-bit cycle counter. The assembler moves no instruction across the reading.
llvm::Value *readClock(llvm::IRBuilder<> &ir);

/// Holds the warp until the `i32` has arrived in its register.
void stallFor(llvm::IRBuilder<> &ir, llvm::Value *word);

} // namespace despina::gpu::ptx
