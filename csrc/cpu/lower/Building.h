// Building: loops, branches and small vector idioms over LLVM's builder.
#pragma once

#include <llvm/IR/IRBuilder.h>

namespace despina::cpu::lower {

llvm::BasicBlock *newBlock(llvm::IRBuilder<> &builder, const char *name);

/// Runs `body` for the `i64` values 0, `step`, ... that are below `end`, which is positive.
void emitLoop(llvm::IRBuilder<> &builder, llvm::Value *end, int64_t step,
              llvm::function_ref<void(llvm::Value *)> body);

/// Nests a loop for each extent, the last innermost.
void emitLoops(llvm::IRBuilder<> &builder, llvm::ArrayRef<int64_t> extents,
               llvm::function_ref<void(llvm::ArrayRef<llvm::Value *>)> body);

/// Runs one of the two, and gives its value. Both may give null.
llvm::Value *emitBranch(llvm::IRBuilder<> &builder, llvm::Value *condition,
                        llvm::function_ref<llvm::Value *()> taken,
                        llvm::function_ref<llvm::Value *()> otherwise);
void emitIf(llvm::IRBuilder<> &builder, llvm::Value *condition, llvm::function_ref<void()> taken);

/// A value that changes, which the optimiser will keep in a register.
class Variable {
public:
  Variable(llvm::IRBuilder<> &builder, llvm::Value *initial);

  llvm::Value *get() const { return builder->CreateLoad(slot->getAllocatedType(), slot); }
  void set(llvm::Value *value) const { builder->CreateStore(value, slot); }

private:
  llvm::IRBuilder<> *builder;
  llvm::AllocaInst *slot;
};

/// Zero for a scalar.
unsigned laneCount(llvm::Value *value);
/// `element`, or a vector of it if `like` is one.
llvm::Type *typeLike(llvm::Value *like, llvm::Type *element);
/// Repeats a scalar in `count` lanes. A vector, or a count of zero, changes nothing.
llvm::Value *spread(llvm::IRBuilder<> &builder, llvm::Value *value, unsigned count);
/// 0, `step`, 2 * `step`, ...
llvm::Constant *laneNumbers(llvm::Type *element, unsigned count, int64_t step = 1);
/// The vector whose lane `i` is lane `source(i)` of `first` followed by `second`, which may be
/// null.
llvm::Value *shuffle(llvm::IRBuilder<> &builder, llvm::Value *first, llvm::Value *second,
                     unsigned count, llvm::function_ref<int(int)> source);
bool isAllTrue(llvm::Value *mask);

} // namespace despina::cpu::lower
