// EmitObject: from LLVM IR to an object file for the host.
#pragma once

#include "cpu/Target.h"

#include <llvm/ADT/STLFunctionalExtras.h>

namespace llvm {
class Module;
} // namespace llvm

namespace despina::cpu {

/// Has `fill` write into an empty module, then verifies, optimises and compiles that. Returns the
/// bytes of a position-independent object. Throws CompilerBug, or whatever `fill` throws.
///
/// The optimiser promotes `alloca`s, simplifies, hoists invariants and strength-reduces. It neither
/// vectorises nor unrolls, and inlines only what is marked `alwaysinline`.
std::string emitObject(const Target &target, llvm::function_ref<void(llvm::Module &)> fill,
                       std::string *llvmListing = nullptr, std::string *assemblyListing = nullptr);

} // namespace despina::cpu
