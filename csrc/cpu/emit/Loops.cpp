#include "cpu/emit/Loops.h"

#include <llvm/IR/Module.h>

using namespace llvm;

namespace despina::cpu {

static void emitLoop(IRBuilder<> &builder, int64_t end, int64_t step,
                     function_ref<void(Value *, int64_t)> body, MutableArrayRef<Value *> carried) {
  BasicBlock *before = builder.GetInsertBlock();
  BasicBlock *head = BasicBlock::Create(builder.getContext(), "loop", before->getParent());
  builder.CreateBr(head);
  builder.SetInsertPoint(head);
  auto startingAt = [&](Value *initial) {
    PHINode *phi = builder.CreatePHI(initial->getType(), 2);
    phi->addIncoming(initial, before);
    return phi;
  };
  PHINode *start = startingAt(builder.getInt64(0));
  const SmallVector<PHINode *> phis = map_to_vector(carried, startingAt);
  copy(phis, carried.begin());

  body(start, step);

  Value *next = builder.CreateAdd(start, builder.getInt64(step), "", true, true);
  start->addIncoming(next, builder.GetInsertBlock());
  for (auto [phi, value] : zip_equal(phis, carried))
    phi->addIncoming(value, builder.GetInsertBlock());
  BasicBlock *after = BasicBlock::Create(builder.getContext(), "after", before->getParent());
  builder.CreateCondBr(builder.CreateICmpNE(next, builder.getInt64(end)), head, after);
  builder.SetInsertPoint(after);
}

void forEachBlock(IRBuilder<> &builder, int64_t total, int64_t step,
                  function_ref<void(Value *, int64_t)> body, MutableArrayRef<Value *> carried) {
  const int64_t whole = total - total % step;
  if (whole == step)
    body(builder.getInt64(0), step);
  else if (whole > 0)
    emitLoop(builder, whole, step, body, carried);
  if (whole < total)
    body(builder.getInt64(whole), total - whole);
}

CallInst *callHelper(IRBuilder<> &builder, const std::string &name, Type *result,
                     ArrayRef<Value *> arguments, function_ref<Value *(ArrayRef<Value *>)> define) {
  Module &module = *builder.GetInsertBlock()->getModule();
  Function *helper = module.getFunction(name);
  if (!helper) {
    auto types = map_to_vector(arguments, [](Value *value) { return value->getType(); });
    helper = Function::Create(FunctionType::get(result, types, false), GlobalValue::InternalLinkage,
                              name, module);
    const IRBuilder<>::InsertPointGuard caller(builder);
    builder.SetInsertPoint(BasicBlock::Create(builder.getContext(), "entry", helper));
    builder.SetCurrentDebugLocation({});
    Value *value = define(Values(make_pointer_range(helper->args())));
    value ? builder.CreateRet(value) : builder.CreateRetVoid();
  }
  return builder.CreateCall(helper, arguments);
}

} // namespace despina::cpu
