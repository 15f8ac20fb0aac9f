// TMA's stores, and tensor maps that a kernel builds. Coordinates run innermost first.
#pragma once

#include "gpu/emit/ptx/Shared.h"
#include "support/LaunchRecipe.h"

namespace despina::gpu::ptx {

/// `reduction` is PTX's name for it, or empty.
void storeBox(llvm::IRBuilder<> &ir, llvm::Value *tensorMap,
              llvm::ArrayRef<llvm::Value *> coordinates, SharedAddress source,
              llvm::StringRef reduction);
void commitStores(llvm::IRBuilder<> &ir);
void waitForStores(llvm::IRBuilder<> &ir, unsigned pending, bool untilWritten);

/// Fills in 128 bytes of zeros in shared memory. `sizes` is as `gpu.describe` has it.
void draftTensorMap(llvm::IRBuilder<> &ir, llvm::Value *draft, const TensorMapRecipe &form,
                    llvm::Value *base, llvm::ArrayRef<llvm::Value *> sizes);
/// A whole warp copies the draft to global memory, where TMA then sees it.
void publishTensorMap(llvm::IRBuilder<> &ir, llvm::Value *destination, llvm::Value *draft);

} // namespace despina::gpu::ptx
