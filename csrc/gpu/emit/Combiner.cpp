#include "gpu/emit/Combiner.h"

#include "tile/analysis/Harmless.h"

using namespace llvm;

namespace despina::gpu {

Combiner::Combiner(Emitter &emitter, mlir::Region &region)
    : emitter(emitter), body(region.front()), harmless(tile::isHarmless(body)) {}

Tuple Combiner::operator()(const Tuple &left, const Tuple &right) const {
  for (auto [argument, value] : zip_equal(body.getArguments(), concat<Value *const>(left, right)))
    emitter.set(argument, {value});
  emitter.emitBlock(body);
  return getTuples(emitter, body.getTerminator()->getOperands()).front();
}

// A tree of short chains. The tree keeps the latency low; in a chain, a sum of products becomes
// fused multiply-adds. The chain's length is an estimate.
Tuple Combiner::fold(ArrayRef<Tuple> tuples) const {
  constexpr size_t LongestChain = 8;
  if (tuples.size() > LongestChain) {
    Tuple left = fold(tuples.take_front(tuples.size() / 2));
    return (*this)(left, fold(tuples.drop_front(tuples.size() / 2)));
  }
  Tuple total = tuples.front();
  for (const Tuple &tuple : tuples.drop_front())
    total = (*this)(total, tuple);
  return total;
}

Tuple Combiner::where(Value *condition, Computation compute, const Tuple &otherwise) const {
  if (auto *known = dyn_cast<ConstantInt>(condition))
    return known->isOne() ? compute() : otherwise;
  if (harmless)
    return select(condition, compute(), otherwise);
  IRBuilder<> &ir = emitter.ir;
  BasicBlock *skipped = ir.GetInsertBlock(), *computed = nullptr;
  Tuple result;
  emitter.emitIf(condition, [&] {
    result = compute();
    computed = ir.GetInsertBlock();
  });
  for (auto [value, other] : zip_equal(result, otherwise)) {
    PHINode *merged = ir.CreatePHI(value->getType(), 2);
    merged->addIncoming(value, computed);
    merged->addIncoming(other, skipped);
    value = merged;
  }
  return result;
}

Tuple Combiner::ifUsed(Value *isUsed, Computation compute, const Tuple &placeholder) const {
  return harmless ? compute() : where(isUsed, compute, placeholder);
}

bool Combiner::commutes() const {
  mlir::ValueRange results = body.getTerminator()->getOperands();
  return harmless && all_of(enumerate(results), [&](auto result) {
           mlir::Operation *op = result.value().getDefiningOp();
           return op && op->hasTrait<mlir::OpTrait::IsCommutative>() && op->getNumOperands() == 2 &&
                  is_contained(op->getOperands(), body.getArgument(result.index())) &&
                  is_contained(op->getOperands(),
                               body.getArgument(result.index() + results.size()));
         });
}

mlir::Operation *Combiner::soleOp() const {
  return body.getNumArguments() == 2 && body.getOperations().size() == 2 && commutes()
             ? &body.front()
             : nullptr;
}

Tuple Combiner::select(Value *condition, const Tuple &ifTrue, const Tuple &ifFalse) const {
  if (auto *known = dyn_cast<ConstantInt>(condition))
    return known->isOne() ? ifTrue : ifFalse;
  Tuple chosen;
  for (auto [a, b] : zip_equal(ifTrue, ifFalse))
    chosen.push_back(emitter.ir.CreateSelect(condition, a, b));
  return chosen;
}

Tuple Combiner::shuffleXor(const Tuple &tuple, uint32_t laneMask) const {
  return map_to_vector<2>(tuple, [&](Value *value) { return emitter.shuffleXor(value, laneMask); });
}

} // namespace despina::gpu
