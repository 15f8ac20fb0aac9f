// Emitter: the state of one walk from GPU IR to LLVM IR.
//
// The code is that of a single thread. A tile becomes one LLVM value per register of its layout,
// and a scalar becomes one value. Pointers are in address space 1, 8-bit floats are `i8`, and a
// shared tile, ring or set of signals is its `i32` address in shared memory.
#pragma once

#include "gpu/Target.h"
#include "gpu/ir/Gpu.h"
#include "support/LaunchRecipe.h"

#include <llvm/IR/IRBuilder.h>

namespace despina::gpu {

using Registers = llvm::SmallVector<llvm::Value *, 8>;

struct EmitOptions {
  Target target;
  /// The warps that hold tiles. A producer warpgroup comes after them.
  unsigned numWarps = 4;
  unsigned maxRegisters = 0;
  bool fuseMultiplyAdd = true;
};

class Emitter {
public:
  /// Adds a kernel function to `module`, and points `ir` at its entry.
  Emitter(llvm::Module &module, mlir::func::FuncOp kernel, const LaunchRecipe &recipe,
          const EmitOptions &options);

  llvm::IRBuilder<> ir;
  const EmitOptions &options;
  const LaunchRecipe &recipe;

  /// Emits every op of `block` but its terminator.
  void emitBlock(mlir::Block &block);

  const Registers &get(mlir::Value value) const;
  llvm::Value *scalar(mlir::Value value) const { return get(value).front(); }
  void set(mlir::Value value, Registers registers);

  /// The LLVM type of a scalar, or of a tile's elements.
  llvm::Type *typeOf(mlir::Type type);

  /// The thread's index in the program, in its warp, and the warp's index, as `i32`. The last is
  /// made in a way that tells the assembler that it is uniform.
  llvm::Value *thread();
  llvm::Value *lane();
  llvm::Value *warp();

  /// `map(input)`, in a few shifts and masks.
  llvm::Value *apply(const LinearMap &map, llvm::Value *input);
  /// Whether this thread holds the first copy of its elements.
  llvm::Value *isOwner(const Layout &layout);

  /// The `i32` address of the shared memory that `op` owns. Shared memory starts at a multiple of
  /// 1024 bytes.
  llvm::Value *sharedAddress(mlir::Operation *op);
  /// The generic address of a tensor map, which is a `__grid_constant__` parameter.
  llvm::Value *tensorMap(unsigned index);

  /// Waits for the warps that hold tiles, and orders their memory accesses.
  void barrier();
  /// Emits `body` to run only where `condition` holds.
  void emitIf(llvm::Value *condition, llvm::function_ref<void()> body);

  /// Packs values of up to 32 bits into `i32` words, the first in the lowest bits, and splits
  /// wider ones. A boolean takes a byte. A last word that is not full is padded.
  Registers pack(llvm::ArrayRef<llvm::Value *> values);
  /// The first `count` values of `type` in `words`.
  Registers unpack(llvm::ArrayRef<llvm::Value *> words, llvm::Type *type, unsigned count);

private:
  llvm::DenseMap<mlir::Value, Registers> values;
};

/// Emits an op of the gpu dialect.
void emitGpuOp(Emitter &emitter, mlir::Operation *op);

} // namespace despina::gpu
