// scf.for, scf.if and scf.while, as branches and phis.
#include "gpu/emit/Padding.h"
#include "gpu/emit/TileOps.h"

#include <llvm/IR/Function.h>

using namespace llvm;

namespace despina::gpu {
namespace {

/// How one value crosses from block to block. Narrow elements share registers on the way, and
/// idle registers stay behind.
class Carrier {
public:
  Carrier(Emitter &emitter, mlir::Value value)
      : emitter(emitter), type(emitter.typeOf(value.getType())),
        count(isTile(value) ? layoutOf(value).numRegisters() : 1), busy(busyRegisters(value)),
        packed(count > 1 && (type->is16bitFPTy() || type->isIntegerTy(8))) {}

  unsigned size() const {
    return packed ? divideCeil(busy.size() * type->getScalarSizeInBits(), 32) : busy.size();
  }
  Type *phiType() const { return packed ? emitter.ir.getInt32Ty() : type; }

  Registers send(const Registers &registers) const {
    Registers sent = pick(registers, busy);
    return packed ? emitter.pack(sent) : sent;
  }

  Registers receive(ArrayRef<Value *> phis) const {
    Registers received(count);
    place(received, busy, packed ? emitter.unpack(phis, type, busy.size()) : Registers(phis));
    return received;
  }

private:
  Emitter &emitter;
  Type *type;
  unsigned count;
  SmallVector<unsigned> busy;
  bool packed;
};

/// A block with phis, for a list of values that arrive there from several places.
class Junction {
public:
  Junction(Emitter &emitter, const Twine &name, mlir::ValueRange like)
      : block(emitter.newBlock(name)), emitter(emitter) {
    for (mlir::Value value : like)
      carriers.emplace_back(emitter, value);
  }

  Registers send(mlir::ValueRange values) {
    Registers sent;
    for (auto [carrier, value] : zip_equal(carriers, values))
      sent.append(carrier.send(emitter.get(value)));
    return sent;
  }

  void arrive(BasicBlock *from, const Registers &sent) { arrivals.emplace_back(from, sent); }

  void jump(mlir::ValueRange values) {
    Registers sent = send(values);
    arrive(emitter.ir.GetInsertBlock(), sent);
    emitter.ir.CreateBr(block);
  }

  /// Continues in this block, where `values` stand for what arrived.
  void enter(mlir::ValueRange values) {
    block->moveAfter(&block->getParent()->back());
    emitter.ir.SetInsertPoint(block);
    for (const Carrier &carrier : carriers)
      for (unsigned index = 0; index < carrier.size(); ++index)
        phis.push_back(emitter.ir.CreatePHI(carrier.phiType(), 2));
    ArrayRef<Value *> rest = phis;
    for (auto [carrier, value] : zip_equal(carriers, values)) {
      emitter.set(value, carrier.receive(rest.take_front(carrier.size())));
      rest = rest.drop_front(carrier.size());
    }
  }

  /// Call once every arrival is known. Until then the phis are empty, for a half-filled one would
  /// mislead LLVM's analyses.
  void close() {
    for (auto &[from, sent] : arrivals)
      for (auto [phi, value] : zip_equal(phis, sent))
        cast<PHINode>(phi)->addIncoming(value, from);
  }

  BasicBlock *const block;

private:
  Emitter &emitter;
  SmallVector<Carrier, 4> carriers;
  Registers phis;
  SmallVector<std::pair<BasicBlock *, Registers>, 2> arrivals;
};

} // namespace

// The test is at the bottom, and is `index < end - step` because `index + step` might wrap.
void emit(Emitter &emitter, mlir::scf::ForOp op) {
  IRBuilder<> &ir = emitter.ir;
  Junction body(emitter, "for", op.getResults());
  Junction done(emitter, "done", op.getResults());

  Value *begin = emitter.scalar(op.getLowerBound());
  Value *end = emitter.scalar(op.getUpperBound());
  Value *step = emitter.scalar(op.getStep());
  Value *least = ir.getInt(APInt::getSignedMinValue(end->getType()->getIntegerBitWidth()));
  Value *limit =
      ir.CreateSub(ir.CreateBinaryIntrinsic(Intrinsic::smax, end, ir.CreateAdd(least, step)), step);
  Registers initial = body.send(op.getInitArgs());
  BasicBlock *before = ir.GetInsertBlock();
  ir.CreateCondBr(ir.CreateICmpSLT(begin, end), body.block, done.block);

  // The index is finished first, so that the body can ask LLVM for its known bits.
  ir.SetInsertPoint(body.block);
  PHINode *index = ir.CreatePHI(begin->getType(), 2);
  BasicBlock *latch = emitter.newBlock("next");
  ir.SetInsertPoint(latch);
  Value *again = ir.CreateICmpSLT(index, limit);
  index->addIncoming(begin, before);
  index->addIncoming(ir.CreateAdd(index, step), latch);
  ir.CreateCondBr(again, body.block, done.block);

  emitter.set(op.getInductionVar(), {index});
  body.enter(op.getRegionIterArgs());
  emitter.emitBlock(*op.getBody());
  Registers yielded = body.send(op.getYieldedValues());
  ir.CreateBr(latch);
  latch->moveAfter(ir.GetInsertBlock());

  done.enter(op.getResults());
  for (Junction *junction : {&body, &done}) {
    junction->arrive(before, initial);
    junction->arrive(latch, yielded);
    junction->close();
  }
}

void emit(Emitter &emitter, mlir::scf::IfOp op) {
  Junction done(emitter, "done", op.getResults());
  BasicBlock *branches[] = {emitter.newBlock("then"), emitter.newBlock("else")};
  emitter.ir.CreateCondBr(emitter.scalar(op.getCondition()), branches[0], branches[1]);
  for (auto [branch, region] : zip_equal(branches, op->getRegions())) {
    branch->moveAfter(&branch->getParent()->back());
    emitter.ir.SetInsertPoint(branch);
    if (region.empty()) {
      done.jump({});
      continue;
    }
    emitter.emitBlock(region.front());
    done.jump(region.front().getTerminator()->getOperands());
  }
  done.enter(op.getResults());
  done.close();
}

// The first test is a copy of its own, so that LLVM removes a loop that is never entered. When
// ptxas 13.0 is left to remove one that holds a wgmma, it loses the accumulator's first value.
void emit(Emitter &emitter, mlir::scf::WhileOp op) {
  Junction body(emitter, "while", op.getResults());
  Junction done(emitter, "done", op.getResults());
  auto test = [&](mlir::ValueRange values) {
    for (auto [argument, value] : zip_equal(op.getBeforeArguments(), values))
      emitter.set(argument, emitter.get(value));
    emitter.emitBlock(*op.getBeforeBody());
    Registers passed = body.send(op.getConditionOp().getArgs());
    for (Junction *junction : {&body, &done})
      junction->arrive(emitter.ir.GetInsertBlock(), passed);
    emitter.ir.CreateCondBr(emitter.scalar(op.getConditionOp().getCondition()), body.block,
                            done.block);
  };
  test(op.getInits());
  body.enter(op.getAfterArguments());
  emitter.emitBlock(*op.getAfterBody());
  test(op.getYieldOp().getResults());
  done.enter(op.getResults());
  body.close();
  done.close();
}

} // namespace despina::gpu
