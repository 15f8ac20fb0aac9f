// Packing: brings a product's operands into the form that its inner loop reads. See Plan.h.
#pragma once

#include "cpu/dot/Plan.h"
#include "cpu/math/Lanes.h"

namespace despina::cpu {

/// Contiguous lines of one type, a fixed number of elements apart.
struct Lines {
  /// The address of an element. Both indices are `i64`.
  llvm::Value *at(Lanes line, Lanes position) const;
  /// Reads `count` elements, and pads them with zeros to a vector of `width`.
  llvm::Value *load(Lanes line, Lanes position, int64_t count, int64_t width) const;
  /// Writes the first `count` lanes.
  void store(Lanes line, Lanes position, llvm::Value *vector, int64_t count) const;

  llvm::Value *base;
  llvm::Value *stride;
  llvm::Type *element;
};

/// Gives lines of words, which run in the direction that those of `a` do.
Lines packA(llvm::IRBuilder<> &builder, const Target &target, const DotPlan &plan, Lines a,
            llvm::Value *destination);

/// Gives lines of words. The panel that starts at column `c` starts at line `c / panelColumns *
/// words`.
Lines packB(llvm::IRBuilder<> &builder, const Target &target, const DotPlan &plan, Lines b,
            llvm::Value *destination);

} // namespace despina::cpu
