// SharedTile: moves a layout's registers to and from a tile in shared memory.
#pragma once

#include "gpu/emit/Emitter.h"
#include "gpu/emit/ptx/Shared.h"

namespace despina::gpu {

class SharedTile {
public:
  /// `offsets` maps each element to its place, counted in elements from the address `base`.
  SharedTile(Emitter &emitter, llvm::Value *base, LinearMap offsets, mlir::Type element);
  /// The tile that a value of shared type names.
  SharedTile(Emitter &emitter, mlir::Value shared);

  /// The part of this tile whose elements are `first ^ elements(i)`; `first` is an `i32`.
  SharedTile part(const LinearMap &elements, llvm::Value *first) const;
  /// The tile whose element `i` is this one's `i ^ skew`, for a reader whose threads take its bits.
  SharedTile skewed(uint32_t skew) const;
  /// The copy that this thread's warp has to itself, `areas(warp)` bytes further on.
  SharedTile ofOwnWarp(const LinearMap &areas) const;

  /// Says which elements need not move. The registers that are not loaded are null.
  /// `adjacent` is as for `planTransfer`.
  using IsIdle = llvm::function_ref<bool(uint32_t element)>;
  Registers load(const Layout &layout, IsIdle isIdle = nullptr, const LinearMap &adjacent = {});
  /// Of the threads that hold copies, only the first writes: the first of each warp, if warps
  /// have their own copies.
  void store(const Layout &layout, llvm::ArrayRef<llvm::Value *> registers,
             IsIdle isIdle = nullptr);

  /// The address of the element whose number is the `i32` `number`.
  llvm::Value *addressOf(llvm::Value *number) const;

  /// Gives the addresses of `threads(thread) ^ element`, for many elements.
  class Addresses {
  public:
    Addresses(const SharedTile &tile, const LinearMap &threads);
    ptx::SharedAddress of(uint32_t element);

  private:
    const SharedTile &tile;
    llvm::Value *ownOffset;
    /// The offset bits that differ between threads. Only they need an XOR; the rest just add.
    uint32_t varying;
    llvm::SmallDenseMap<uint32_t, llvm::Value *> known;
  };

private:
  LinearMap toBytes(const LinearMap &elements) const;
  /// From an offset in bytes to the one that it has with the padding.
  llvm::Value *padded(llvm::Value *byte) const;

  Emitter &emitter;
  llvm::Value *base;
  LinearMap offsets;
  mlir::Type element;
  Placement placement;
  unsigned widestVector = VectorBytes;
  /// A run-time byte offset that is XORed into every other, and the bits that it may set.
  llvm::Value *displacement = nullptr;
  uint32_t displacedBits = 0;
  bool belongsToWarp = false;
};

} // namespace despina::gpu
