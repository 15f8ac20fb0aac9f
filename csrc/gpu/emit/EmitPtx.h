// The last stage: GPU IR in, PTX out.
#pragma once

#include "gpu/emit/Emitter.h"

namespace despina::gpu {

/// A valid PTX entry name for a Python function: its own name, wherever PTX allows that.
std::string entryNameFor(llvm::StringRef pythonName);

/// Emits LLVM IR, links libdevice, optimises, and selects instructions. If `llvmListing` is not
/// null, it receives the optimised LLVM IR.
std::string emitPtx(mlir::func::FuncOp kernel, const LaunchRecipe &recipe,
                    const EmitOptions &options, std::string *llvmListing);

} // namespace despina::gpu
