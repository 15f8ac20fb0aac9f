// Loops: counted loops and helper functions, for code whose extents are known when compiling.
#pragma once

#include <llvm/IR/IRBuilder.h>

namespace despina::cpu {

using Values = llvm::SmallVector<llvm::Value *>;

/// Covers `total` items in blocks of `step`: a loop over the whole blocks, then one shorter block.
/// `body` takes a block's `i64` start and its length, and may replace the `carried` values.
void forEachBlock(llvm::IRBuilder<> &builder, int64_t total, int64_t step,
                  llvm::function_ref<void(llvm::Value *start, int64_t length)> body,
                  llvm::MutableArrayRef<llvm::Value *> carried = {});

/// Calls the module's internal function `name`, first defining it if need be. `define` takes its
/// parameters, emits through `builder`, and gives the result, or null if `result` is void.
llvm::CallInst *callHelper(llvm::IRBuilder<> &builder, const std::string &name, llvm::Type *result,
                           llvm::ArrayRef<llvm::Value *> arguments,
                           llvm::function_ref<llvm::Value *(llvm::ArrayRef<llvm::Value *>)> define);

} // namespace despina::cpu
