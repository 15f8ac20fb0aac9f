// Integer instructions that LLVM must not see through.
#pragma once

#include <llvm/IR/IRBuilder.h>

namespace despina::gpu::ptx {

/// The `i16` itself. ptxas takes the result of `neg.s16` and `abs.s16` to be sign-extended already,
/// which makes 32768 of -32768. This has it drop the upper bits.
llvm::Value *wrapped16(llvm::IRBuilder<> &ir, llvm::Value *value);

/// `(word & mask) ^ flips`. Left to itself, ptxas spends an instruction on each constant.
llvm::Value *maskAndFlip(llvm::IRBuilder<> &ir, llvm::Value *word, uint32_t mask, uint32_t flips);

} // namespace despina::gpu::ptx
