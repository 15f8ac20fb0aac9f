#include "gpu/emit/Pressure.h"

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/DenseSet.h>
#include <llvm/IR/Instructions.h>

using namespace llvm;

namespace despina::gpu {
namespace {

constexpr int RegisterBytes = 4;
/// From the spills of norms, activations and losses under ptxas 13.0. Up to this excess it finds an
/// order itself, with more work in flight: on an H200, GEGLU was 6% slower in ours. And an order
/// that keeps more than this share of the peak spilled no less.
constexpr int MostExcess = 2;
constexpr double WorthwhileShare = 0.625;

bool isMovable(const Instruction *instruction) {
  auto *call = dyn_cast<CallBase>(instruction);
  return !isa<PHINode>(instruction) && !instruction->isTerminator() &&
         !instruction->mayHaveSideEffects() && !instruction->mayReadFromMemory() &&
         !(call && call->isConvergent());
}

/// Places a block's instructions one by one, and counts the bytes of registers that are live
/// meanwhile.
class Schedule {
public:
  explicit Schedule(BasicBlock &block) : block(block) {
    for (Instruction &instruction : block)
      for (Value *operand : operandsOf(&instruction))
        if (!waitingUses[operand]++ && !isLocal(operand))
          live += bytesOf(operand);
  }

  void place(Instruction *instruction) {
    live += growthBy(instruction);
    peak = std::max(peak, live);
    for (Value *operand : operandsOf(instruction))
      --waitingUses[operand];
    placed.insert(instruction);
    order.push_back(instruction);
  }

  /// Places `root` after what it needs, depth first, and whatever then ends a value's life.
  void demand(Instruction *root) {
    for (SmallVector<Instruction *> stack{root}; !stack.empty();) {
      if (Instruction *missing = firstMissing(stack.back()))
        stack.push_back(missing);
      else if (Instruction *ready = stack.pop_back_val(); !placed.contains(ready))
        placeWithFollowers(ready);
    }
  }

  SmallVector<Instruction *> order;
  int peak = 0;

private:
  /// A value with more users than this is not searched for the last of them.
  static constexpr unsigned MostUsers = 8;

  void placeWithFollowers(Instruction *first) {
    place(first);
    for (size_t next = order.size() - 1; next < order.size(); ++next) {
      SmallVector<Value *, 4> touched = operandsOf(order[next]);
      touched.push_back(order[next]);
      for (Value *value : touched)
        if (!value->hasNUsesOrMore(MostUsers))
          for (User *user : value->users())
            if (auto *follower = cast<Instruction>(user); isFree(follower))
              place(follower);
    }
  }

  bool isFree(Instruction *instruction) {
    return isLocal(instruction) && !placed.contains(instruction) && isMovable(instruction) &&
           !firstMissing(instruction) && growthBy(instruction) <= 0;
  }

  Instruction *firstMissing(Instruction *instruction) const {
    for (Value *operand : operandsOf(instruction))
      if (isLocal(operand) && !placed.contains(operand))
        return cast<Instruction>(operand);
    return nullptr;
  }

  int growthBy(Instruction *instruction) {
    int growth = instruction->use_empty() ? 0 : bytesOf(instruction);
    for (Value *operand : operandsOf(instruction))
      if (waitingUses[operand] == 1 && !outlivesBlock(operand))
        growth -= bytesOf(operand);
    return growth;
  }

  bool outlivesBlock(Value *value) const {
    return cast<Instruction>(value)->isUsedOutsideOfBlock(&block);
  }

  bool isLocal(Value *value) const { return cast<Instruction>(value)->getParent() == &block; }

  /// Predicates have registers of their own.
  int bytesOf(Value *value) const {
    Type *type = value->getType();
    return type->isIntegerTy(1) ? 0 : int(block.getDataLayout().getTypeStoreSize(type));
  }

  /// Each instruction that it uses, once. A phi uses its operands in other blocks.
  static SmallVector<Value *, 4> operandsOf(Instruction *instruction) {
    SmallVector<Value *, 4> operands;
    if (!isa<PHINode>(instruction))
      for (Value *operand : instruction->operands())
        if (isa<Instruction>(operand) && !is_contained(operands, operand))
          operands.push_back(operand);
    return operands;
  }

  BasicBlock &block;
  DenseMap<Value *, unsigned> waitingUses;
  DenseSet<Value *> placed;
  int live = 0;
};

bool reorder(BasicBlock &block, int registers) {
  Schedule given(block);
  for (Instruction &instruction : block)
    given.place(&instruction);
  if (given.peak <= MostExcess * registers * RegisterBytes)
    return false;
  Schedule lean(block);
  for (PHINode &phi : block.phis())
    lean.place(&phi);
  Instruction *last = block.getTerminator();
  auto body = make_range(block.begin(), last->getIterator());
  for (Instruction &instruction : body)
    if (!isMovable(&instruction))
      lean.demand(&instruction);
  // What is left is wanted by other blocks, or by none.
  for (Instruction &instruction : body)
    if (instruction.use_empty() || instruction.isUsedOutsideOfBlock(&block) ||
        any_of(instruction.users(), IsaPred<PHINode>))
      lean.demand(&instruction);
  lean.demand(last);
  if (lean.peak > given.peak * WorthwhileShare)
    return false;
  for (Instruction *instruction : lean.order)
    if (instruction != last)
      instruction->moveBefore(last->getIterator());
  return true;
}

} // namespace

bool relievePressure(Function &kernel, unsigned registers) {
  bool hasChanged = false;
  for (BasicBlock &block : kernel)
    hasChanged |= block.size() > registers && reorder(block, int(registers));
  return hasChanged;
}

} // namespace despina::gpu
