// Combiner: the region of a reduction or scan, as a function on tuples of registers.
#pragma once

#include "gpu/emit/ScratchArrays.h"

namespace despina::gpu {

class Combiner {
public:
  Combiner(Emitter &emitter, mlir::Region &region);

  /// Whether it may run on values whose result is discarded. One that asserts, prints, loads or
  /// loops may not.
  bool maySpeculate() const { return harmless; }

  Tuple operator()(const Tuple &left, const Tuple &right) const;
  /// Combines one or more tuples, in order.
  Tuple fold(llvm::ArrayRef<Tuple> tuples) const;

  using Computation = llvm::function_ref<Tuple()>;
  /// What `compute` combines where `condition` holds, and `otherwise` elsewhere.
  Tuple where(llvm::Value *condition, Computation compute, const Tuple &otherwise) const;
  /// The same for a result that is discarded unless `isUsed`. A combiner that may speculate just
  /// runs everywhere.
  Tuple ifUsed(llvm::Value *isUsed, Computation compute, const Tuple &placeholder) const;

  /// The commutative op that is all that the region does, such as `arith.addf`, or null.
  mlir::Operation *soleOp() const;
  /// Whether each result is one commutative op of its own two operands, and nothing else happens.
  bool commutes() const;

  Tuple select(llvm::Value *condition, const Tuple &ifTrue, const Tuple &ifFalse) const;
  Tuple shuffleXor(const Tuple &tuple, uint32_t laneMask) const;

private:
  Emitter &emitter;
  mlir::Block &body;
  bool harmless;
};

} // namespace despina::gpu
