#include "cpu/lower/Building.h"

using namespace llvm;

namespace despina::cpu::lower {

BasicBlock *newBlock(IRBuilder<> &builder, const char *name) {
  return BasicBlock::Create(builder.getContext(), name, builder.GetInsertBlock()->getParent());
}

void emitLoop(IRBuilder<> &builder, Value *end, int64_t step, function_ref<void(Value *)> body) {
  if (auto *known = dyn_cast<ConstantInt>(end); known && known->getSExtValue() <= step)
    return body(builder.getInt64(0));
  BasicBlock *before = builder.GetInsertBlock(), *head = newBlock(builder, "loop");
  builder.CreateBr(head);
  builder.SetInsertPoint(head);
  PHINode *counter = builder.CreatePHI(builder.getInt64Ty(), 2);
  counter->addIncoming(builder.getInt64(0), before);
  body(counter);
  Value *next = builder.CreateAdd(counter, builder.getInt64(step), "", true, true);
  counter->addIncoming(next, builder.GetInsertBlock());
  BasicBlock *after = newBlock(builder, "looped");
  builder.CreateCondBr(builder.CreateICmpULT(next, end), head, after);
  builder.SetInsertPoint(after);
}

void emitLoops(IRBuilder<> &builder, ArrayRef<int64_t> extents,
               function_ref<void(ArrayRef<Value *>)> body) {
  SmallVector<Value *> counters;
  std::function<void()> descend = [&] {
    if (counters.size() == extents.size())
      return body(counters);
    emitLoop(builder, builder.getInt64(extents[counters.size()]), 1, [&](Value *counter) {
      counters.push_back(counter);
      descend();
    });
  };
  descend();
}

Value *emitBranch(IRBuilder<> &builder, Value *condition, function_ref<Value *()> taken,
                  function_ref<Value *()> otherwise) {
  if (auto *known = dyn_cast<ConstantInt>(condition))
    return known->isOne() ? taken() : otherwise();
  std::array<BasicBlock *, 2> blocks = {newBlock(builder, "then"), newBlock(builder, "else")};
  builder.CreateCondBr(condition, blocks[0], blocks[1]);
  std::array<Value *, 2> values{};
  for (unsigned side : {0, 1}) {
    builder.SetInsertPoint(blocks[side]);
    values[side] = side == 0 ? taken() : otherwise();
    blocks[side] = builder.GetInsertBlock();
  }
  BasicBlock *after = newBlock(builder, "joined");
  for (BasicBlock *block : blocks)
    IRBuilder<>(block).CreateBr(after);
  builder.SetInsertPoint(after);
  if (!values[0])
    return nullptr;
  PHINode *result = builder.CreatePHI(values[0]->getType(), 2);
  for (unsigned side : {0, 1})
    result->addIncoming(values[side], blocks[side]);
  return result;
}

void emitIf(IRBuilder<> &builder, Value *condition, function_ref<void()> taken) {
  auto run = [&]() -> Value * {
    taken();
    return nullptr;
  };
  emitBranch(builder, condition, run, []() -> Value * { return nullptr; });
}

Variable::Variable(IRBuilder<> &builder, Value *initial) : builder(&builder) {
  BasicBlock &entry = builder.GetInsertBlock()->getParent()->getEntryBlock();
  slot = IRBuilder<>(&entry, entry.begin()).CreateAlloca(initial->getType());
  set(initial);
}

unsigned laneCount(Value *value) {
  auto *vector = dyn_cast<FixedVectorType>(value->getType());
  return vector ? vector->getNumElements() : 0;
}

Type *typeLike(Value *like, Type *element) { return like->getType()->getWithNewType(element); }

Value *spread(IRBuilder<> &builder, Value *value, unsigned count) {
  return count == 0 || laneCount(value) != 0 ? value : builder.CreateVectorSplat(count, value);
}

Constant *laneNumbers(Type *element, unsigned count, int64_t step) {
  SmallVector<Constant *> numbers;
  for (int64_t lane = 0; lane < count; ++lane)
    numbers.push_back(ConstantInt::getSigned(element, lane * step));
  return ConstantVector::get(numbers);
}

Value *shuffle(IRBuilder<> &builder, Value *first, Value *second, unsigned count,
               function_ref<int(int)> source) {
  SmallVector<int> lanes = map_to_vector(seq<int>(static_cast<int>(count)), source);
  return second ? builder.CreateShuffleVector(first, second, lanes)
                : builder.CreateShuffleVector(first, lanes);
}

bool isAllTrue(Value *mask) {
  auto *constant = dyn_cast<Constant>(mask);
  return constant && constant->isAllOnesValue();
}

} // namespace despina::cpu::lower
