#include "cpu/emit/Program.h"

#include <llvm/IR/MDBuilder.h>
#include <llvm/IR/Module.h>

using namespace llvm;

namespace despina::cpu {

Program::Program(Module &module, IRBuilder<> &builder, StringRef entry) : builder(builder) {
  manifest.entry = entry.str();
  Type *pointer = builder.getPtrTy(), *word = builder.getInt64Ty();
  function = Function::Create(FunctionType::get(builder.getInt32Ty(), {pointer, word, word}, false),
                              GlobalValue::ExternalLinkage, entry, module);
  worker = function->getArg(0);
  builder.SetInsertPoint(newBlock("entry"));
  stopped = newBlock("stopped");
  IRBuilder<>(stopped).CreateRet(builder.getInt32(1));

  parameters = loadField(pointer, offsetof(Worker, parameters));
  storages = loadField(pointer, offsetof(Worker, storage));
  scratchArea = loadField(pointer, offsetof(Worker, scratch));
  cast<Instruction>(scratchArea)
      ->setMetadata(LLVMContext::MD_align,
                    MDNode::get(module.getContext(),
                                ConstantAsMetadata::get(builder.getInt64(ScratchAlignment))));
  for (unsigned axis = 0; axis < 3; ++axis)
    extents[axis] =
        loadField(builder.getInt32Ty(), offsetof(Worker, grid) + axis * sizeof(uint32_t));
  startProgramLoop();
}

BasicBlock *Program::newBlock(const char *name) {
  return BasicBlock::Create(function->getContext(), name, function);
}

Value *Program::loadField(Type *type, size_t offset) {
  return builder.CreateLoad(type, builder.CreateConstGEP1_64(builder.getInt8Ty(), worker, offset));
}

/// Divides once, for the first program; `finish` steps the ids as an odometer does.
void Program::startProgramLoop() {
  Value *first = function->getArg(1), *rest = first;
  std::array<Value *, 3> firstIds{};
  for (unsigned axis = 0; axis < 2; ++axis) {
    Value *extent = builder.CreateZExt(extents[axis], builder.getInt64Ty());
    firstIds[axis] = builder.CreateTrunc(builder.CreateURem(rest, extent), builder.getInt32Ty());
    rest = builder.CreateUDiv(rest, extent);
  }
  firstIds[2] = builder.CreateTrunc(rest, builder.getInt32Ty());

  BasicBlock *entry = builder.GetInsertBlock(), *head = newBlock("programs");
  builder.CreateBr(head);
  builder.SetInsertPoint(head);
  number = builder.CreatePHI(builder.getInt64Ty(), 2, "program");
  number->addIncoming(first, entry);
  for (unsigned axis = 0; axis < 3; ++axis) {
    ids[axis] = builder.CreatePHI(builder.getInt32Ty(), 2, "pid");
    ids[axis]->addIncoming(firstIds[axis], entry);
  }
  BasicBlock *body = newBlock("body"), *done = newBlock("done");
  builder.CreateCondBr(builder.CreateICmpULT(number, function->getArg(2)), body, done);
  IRBuilder<>(done).CreateRet(builder.getInt32(0));
  builder.SetInsertPoint(body);
}

Value *Program::parameter(unsigned index, Type *type) {
  IRBuilder<> entry(function->getEntryBlock().getTerminator());
  Value *slot = entry.CreateConstGEP1_32(entry.getInt64Ty(), parameters, index);
  if (type->isPointerTy())
    return entry.CreateLoad(type, slot);
  Value *bits = entry.CreateLoad(entry.getInt64Ty(), slot);
  return entry.CreateBitCast(entry.CreateTrunc(bits, entry.getIntNTy(type->getScalarSizeInBits())),
                             type);
}

std::pair<Value *, Value *> Program::storage(unsigned index, unsigned elementBytes) {
  IRBuilder<> entry(function->getEntryBlock().getTerminator());
  auto bound = [&](unsigned which) {
    Type *word = entry.getInt64Ty();
    return entry.CreateLoad(word, entry.CreateConstGEP1_32(word, storages, 2 * index + which));
  };
  Value *begin = bound(0), *bytes = entry.CreateSub(bound(1), begin);
  return {begin, entry.CreateBinaryIntrinsic(Intrinsic::usub_sat, bytes,
                                             entry.getInt64(elementBytes - 1))};
}

void Program::emitPrint(StringRef format, ArrayRef<Value *> arguments) {
  manifest.prints = true;
  Type *pointer = builder.getPtrTy();
  SmallVector<Value *> operands = {worker, builder.CreateGlobalString(format)};
  append_range(operands, arguments);
  builder.CreateCall(FunctionType::get(builder.getVoidTy(), {pointer, pointer}, true),
                     loadField(pointer, offsetof(Worker, print)), operands);
}

void Program::emitAssert(Value *holds, Value *element, Assertion assertion) {
  BasicBlock *failed = newBlock("failed"), *held = newBlock("held");
  builder.CreateCondBr(holds, held, failed,
                       MDBuilder(builder.getContext()).createLikelyBranchWeights());
  builder.SetInsertPoint(failed);
  Type *pointer = builder.getPtrTy(), *word = builder.getInt64Ty();
  builder.CreateCall(
      FunctionType::get(builder.getVoidTy(), {pointer, builder.getInt32Ty(), word, word}, false),
      loadField(pointer, offsetof(Worker, fail)),
      {worker, builder.getInt32(manifest.assertions.size()), number, element});
  builder.CreateBr(stopped);
  manifest.assertions.push_back(std::move(assertion));
  builder.SetInsertPoint(held);
}

void Program::callWait(Waiting kind, BasicBlock *resumed) {
  Type *pointer = builder.getPtrTy(), *integer = builder.getInt32Ty();
  Value *stop = builder.CreateCall(FunctionType::get(integer, {pointer, integer}, false),
                                   loadField(pointer, offsetof(Worker, wait)),
                                   {worker, builder.getInt32(uint32_t(kind))});
  builder.CreateCondBr(builder.CreateIsNull(stop), resumed, stopped);
  builder.SetInsertPoint(resumed);
}

void Program::emitWait(Waiting kind) {
  manifest.waits = true;
  callWait(kind, newBlock("resumed"));
}

void Program::emitPoll(uint64_t work) {
  manifest.polls = true;
  if (!workLeft) {
    IRBuilder<> entry(&function->getEntryBlock().front());
    workLeft = entry.CreateAlloca(entry.getInt32Ty());
    entry.CreateStore(entry.getInt32(WorkPerPoll), workLeft);
  }
  Value *left = builder.CreateSub(builder.CreateLoad(builder.getInt32Ty(), workLeft),
                                  builder.getInt32(std::clamp<uint64_t>(work, 1, WorkPerPoll)));
  builder.CreateStore(left, workLeft);
  BasicBlock *due = newBlock("poll"), *resumed = newBlock("resumed");
  builder.CreateCondBr(builder.CreateIsNeg(left), due, resumed,
                       MDBuilder(builder.getContext()).createUnlikelyBranchWeights());
  builder.SetInsertPoint(due);
  builder.CreateStore(builder.getInt32(WorkPerPoll), workLeft);
  callWait(Waiting::No, resumed);
}

Value *Program::emitLock(Value *page) {
  manifest.locksPages = true;
  Type *pointer = builder.getPtrTy();
  auto *type = FunctionType::get(builder.getInt32Ty(), {pointer, page->getType()}, false);
  return builder.CreateIsNotNull(
      builder.CreateCall(type, loadField(pointer, offsetof(Worker, lock)), {worker, page}));
}

Value *Program::emitMayWrite(Value *first, Value *last) {
  Type *pointer = builder.getPtrTy(), *word = builder.getInt64Ty();
  auto *type = FunctionType::get(builder.getInt32Ty(), {pointer, word, word}, false);
  return builder.CreateIsNotNull(builder.CreateCall(
      type, loadField(pointer, offsetof(Worker, mayWrite)), {worker, first, last}));
}

Manifest Program::finish(uint64_t scratchBytes) {
  BasicBlock *latch = builder.GetInsertBlock();
  number->addIncoming(builder.CreateAdd(number, builder.getInt64(1)), latch);
  Value *carry = builder.getTrue();
  for (unsigned axis = 0; axis < 3; ++axis) {
    Value *next = builder.CreateAdd(ids[axis], builder.CreateZExt(carry, builder.getInt32Ty()));
    carry = builder.CreateICmpEQ(next, extents[axis]);
    ids[axis]->addIncoming(builder.CreateSelect(carry, builder.getInt32(0), next), latch);
  }
  builder.CreateBr(number->getParent());
  manifest.scratchBytes = scratchBytes;
  return std::move(manifest);
}

} // namespace despina::cpu
