// Predicated loads, stores and atomics, on global memory (a pointer) or shared memory (an `i32`).
//
// Data travels in `i32` words, or in `i64` ones if the elements have 64 bits. An access narrower
// than a word uses its low end. A null `enabled` means always.
#pragma once

#include "tile/ir/Tile.h"

#include <llvm/IR/IRBuilder.h>

namespace despina::gpu::ptx {

using Words = llvm::SmallVector<llvm::Value *, 8>;

struct Access {
  llvm::Value *address;
  /// A constant number of bytes past `address`.
  int64_t offset;
  unsigned bytes;
  llvm::Value *enabled;
};

struct Synchronization {
  tile::Ordering ordering;
  tile::Scope scope;
};

struct CacheHints {
  tile::CacheMode cache = tile::CacheMode::Normal;
  tile::Eviction eviction = tile::Eviction::Normal;
  bool isVolatile = false;
  /// Makes the access atomic, and overrides the rest.
  std::optional<Synchronization> synchronization;
};

/// A load that is not enabled gives `otherwise`, which also sets the number and type of words.
Words load(llvm::IRBuilder<> &ir, const Access &access, const Words &otherwise,
           const CacheHints &hints = {});
void store(llvm::IRBuilder<> &ir, const Access &access, const Words &words,
           const CacheHints &hints = {});

/// Makes the thread's later atomics release its earlier accesses.
void releaseFence(llvm::IRBuilder<> &ir, tile::Scope scope, llvm::Value *enabled);

/// Stops ptxas from moving instructions across this point.
void schedulingFence(llvm::IRBuilder<> &ir);

/// Updates one or more elements of type `element`. If `otherwise` is not empty, returns the old
/// values, or `otherwise` where not enabled.
Words atomic(llvm::IRBuilder<> &ir, const Access &access, tile::AtomicKind kind,
             llvm::Type *element, const Words &operands, const Words &otherwise,
             Synchronization synchronization);

/// On an integer of 16, 32 or 64 bits. Returns the old value, or zero where not enabled.
llvm::Value *compareExchange(llvm::IRBuilder<> &ir, const Access &access, llvm::Value *expected,
                             llvm::Value *value, Synchronization synchronization);

/// Brings the line at an address into L2. Any address will do.
void prefetch(llvm::IRBuilder<> &ir, const Access &access);

} // namespace despina::gpu::ptx
