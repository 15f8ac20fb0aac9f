// Library: the general route to any function of libdevice, one lane at a time.
//
// Library.cc defines them over the C library. It is embedded as bitcode, and a kernel's object gets
// its own copy of those that it calls.
#pragma once

#include <llvm/IR/IRBuilder.h>

namespace despina::cpu {

/// 1 for a scalar.
unsigned laneCount(llvm::Type *type);

/// Applies libdevice's `name`, such as "acosf", to each lane. Null if there is no function of that
/// name for these types.
llvm::Value *callLibrary(llvm::IRBuilder<> &builder, const std::string &name, llvm::Type *result,
                         llvm::ArrayRef<llvm::Value *> operands);

/// Defines what `callLibrary` has declared in `module`.
void linkLibrary(llvm::Module &module);

} // namespace despina::cpu
