// Emitter: the state of one walk from GPU IR to LLVM IR.
//
// The code is that of a single thread. A tile becomes one LLVM value per register of its layout,
// and a scalar becomes one value. Pointers are in address space 1, 8-bit floats are `i8`, and a
// buffer is its `i32` address in shared memory.
#pragma once

#include "gpu/ir/Attributes.h"
#include "gpu/ir/Partition.h"
#include "gpu/target/Target.h"
#include "support/LaunchRecipe.h"

#include <llvm/IR/IRBuilder.h>

#include <unordered_map>

namespace despina::gpu {

class Libdevice;
class LineClock;
class SourceLines;

using Registers = llvm::SmallVector<llvm::Value *, 8>;

/// From the kernel's `gpu.kernel`.
struct EmitOptions {
  Target target;
  unsigned maxRegisters = 0;
  bool fuseMultiplyAdd = true;
  bool flushDenormals = true;
};

class Emitter {
public:
  /// Adds a kernel function to `module`, and points `ir` at its entry.
  Emitter(llvm::Module &module, mlir::func::FuncOp kernel, const LaunchRecipe &recipe);
  ~Emitter();

  llvm::IRBuilder<> ir;
  const EmitOptions options;
  const LaunchRecipe &recipe;
  /// The warps whose code is being emitted.
  Partition partition;
  /// Whether the float operations being emitted may become part of a fused multiply-add.
  bool mayFuse;

  /// Ends the kernel function, and inlines the library functions that it calls.
  void finish();

  /// Emits every op of `block` but its terminator.
  void emitBlock(mlir::Block &block);

  /// The reference stays valid while other values are set.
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
  /// Whether this is the partition's first thread.
  llvm::Value *isFirstThread();
  /// Whether this thread holds the first copy of its elements.
  llvm::Value *isOwner(const Layout &layout);
  /// The same for a tile or a scalar.
  llvm::Value *isOwner(mlir::Value value);
  /// Whether the thread's index has none of `bits` set.
  llvm::Value *threadLacks(uint32_t bits);
  /// `a && b`, where either may be null or a constant true.
  llvm::Value *both(llvm::Value *a, llvm::Value *b);

  /// `value`, of any type, as another lane holds it. The whole warp must take part.
  llvm::Value *shuffle(llvm::Value *value, llvm::Value *sourceLane);
  llvm::Value *shuffleXor(llvm::Value *value, uint32_t laneMask);
  /// `prmt`: each nibble of `selector` picks one of the eight bytes of two words.
  llvm::Value *permuteBytes(llvm::Value *low, llvm::Value *high, uint32_t selector);

  /// The `i32` address of the shared memory that `op` owns. Shared memory starts at a multiple of
  /// 1024 bytes.
  llvm::Value *sharedAddress(mlir::Operation *op);
  /// The generic address of a tensor map, which is a `__grid_constant__` parameter.
  llvm::Value *tensorMap(unsigned index);

  /// Waits for the partition's warps, and orders their memory accesses.
  void barrier();
  /// Emits `body` to run only where `condition` holds.
  void emitIf(llvm::Value *condition, llvm::function_ref<void()> body);
  /// An empty block at the end of the kernel.
  llvm::BasicBlock *newBlock(const llvm::Twine &name);
  /// Space in the thread's local memory.
  llvm::Value *allocateLocal(llvm::Type *type);
  Libdevice &libdevice() { return *library; }

  /// Packs values of up to 32 bits into `i32` words, the first in the lowest bits, and splits
  /// wider ones. A boolean takes a byte. A last word that is not full is padded.
  /// Packing what `unpack` gave costs nothing, and conversions and arithmetic that feed a pair of
  /// 16-bit values are redone as one packed instruction.
  Registers pack(llvm::ArrayRef<llvm::Value *> values);
  /// The first `count` values of `type` in `words`.
  Registers unpack(llvm::ArrayRef<llvm::Value *> words, llvm::Type *type, unsigned count);

private:
  void emitOp(mlir::Operation *op);
  llvm::Value *pair(llvm::Value *low, llvm::Value *high);
  llvm::Value *pairOperation(llvm::Instruction *low, llvm::Instruction *high);

  llvm::Function *function = nullptr;
  llvm::Value *threadIndex = nullptr;
  llvm::Value *laneIndex = nullptr;
  llvm::Value *warpIndex = nullptr;
  llvm::Value *sharedBase = nullptr;
  std::unique_ptr<SourceLines> lines;
  /// Only while the kernel is being profiled.
  std::unique_ptr<LineClock> clock;
  std::unique_ptr<Libdevice> library;
  std::unordered_map<const void *, Registers> values;
  llvm::DenseMap<std::pair<llvm::Value *, llvm::Value *>, llvm::Value *> pairs;
};

/// Emits an op of the gpu dialect.
void emitGpuOp(Emitter &emitter, mlir::Operation *op);

} // namespace despina::gpu
