// Combiner: the region of a reduction or scan, as a function on tuples of registers.
#pragma once

#include "gpu/emit/ScratchArrays.h"

namespace despina::gpu {

class Combiner {
public:
  Combiner(Emitter &emitter, mlir::Region &region) : emitter(emitter), body(region.front()) {}

  Tuple operator()(const Tuple &left, const Tuple &right) const;
  /// Combines one or more tuples, in order.
  Tuple fold(llvm::ArrayRef<Tuple> tuples) const;

  /// The commutative op that is all that the region does, such as `arith.addf`, or null.
  mlir::Operation *soleOp() const;
  /// Whether each result is one commutative op of its own two operands.
  bool commutes() const;

  Tuple select(llvm::Value *condition, const Tuple &ifTrue, const Tuple &ifFalse) const;
  Tuple shuffleXor(const Tuple &tuple, uint32_t laneMask) const;

private:
  Emitter &emitter;
  mlir::Block &body;
};

} // namespace despina::gpu
