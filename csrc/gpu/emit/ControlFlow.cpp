// scf.for, scf.if and scf.while, as branches and phis.
#include "gpu/emit/Displacement.h"
#include "gpu/emit/TileOps.h"

#include <llvm/IR/Function.h>

using namespace llvm;

namespace despina::gpu {
namespace {

/// How one value crosses from block to block, in as few registers as it can.
class Carrier {
public:
  Carrier(Emitter &emitter, mlir::Value value) : type(emitter.typeOf(value.getType())) {
    count = isTile(value) ? layoutOf(value).numRegisters() : 1;
    packed = count > 1 && (type->is16bitFPTy() || type->isIntegerTy(8));
    for (unsigned index = 0; index < count; ++index) {
      carried.push_back(index);
      sources.emplace_back(index, 0);
    }
  }

  /// For a tile whose elements all advance alike: registers that start a constant apart stay so.
  void keepDistances(const Registers &initial) {
    if (packed)
      return;
    carried.clear();
    DenseMap<Value *, std::pair<unsigned, uint64_t>> firsts;
    for (auto [index, value] : enumerate(initial)) {
      Displacement place = Displacement::of(value);
      auto [first, isNew] = firsts.try_emplace(place.base, carried.size(), place.delta);
      if (isNew)
        carried.push_back(index);
      sources[index] = {first->second.first, place.delta - first->second.second};
    }
  }

  void appendTypes(Emitter &emitter, SmallVectorImpl<Type *> &types) const {
    types.append(size(), packed ? emitter.ir.getInt32Ty() : type);
  }

  Registers send(Emitter &emitter, const Registers &registers) const {
    return packed ? emitter.pack(registers) : pick(registers, carried);
  }

  Registers receive(Emitter &emitter, ArrayRef<Value *> phis) const {
    if (packed)
      return emitter.unpack(phis, type, count);
    Registers registers;
    for (auto [phi, delta] : sources)
      registers.push_back(displace(emitter.ir, phis[phi], delta));
    return registers;
  }

  unsigned size() const {
    return packed ? divideCeil(count * type->getScalarSizeInBits(), 32) : carried.size();
  }

private:
  Type *type;
  unsigned count;
  bool packed;
  SmallVector<unsigned> carried;
  /// Per register, a phi and a distance from it.
  SmallVector<std::pair<unsigned, int64_t>> sources;
};

/// A block with phis, for a list of values that arrive there from several places.
class Junction {
public:
  Junction(Emitter &emitter, const Twine &name, SmallVector<Carrier, 4> carriers)
      : block(emitter.newBlock(name)), emitter(emitter), carriers(std::move(carriers)) {}

  Registers send(mlir::ValueRange values) {
    Registers sent;
    for (auto [carrier, value] : zip_equal(carriers, values))
      sent.append(carrier.send(emitter, emitter.get(value)));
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
    SmallVector<Type *> types;
    for (const Carrier &carrier : carriers)
      carrier.appendTypes(emitter, types);
    for (Type *type : types)
      phis.push_back(emitter.ir.CreatePHI(type, 2));
    ArrayRef<Value *> rest = phis;
    for (auto [carrier, value] : zip_equal(carriers, values)) {
      emitter.set(value, carrier.receive(emitter, rest.take_front(carrier.size())));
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

SmallVector<Carrier, 4> carriersFor(Emitter &emitter, mlir::ValueRange values) {
  return map_to_vector<4>(values, [&](mlir::Value value) { return Carrier(emitter, value); });
}

bool advancesUniformly(mlir::Value argument, mlir::Value next) {
  mlir::Operation *step = next.getDefiningOp();
  return isTile(argument) && isa_and_present<tile::OffsetOp, mlir::arith::AddIOp>(step) &&
         step->getOperand(0) == argument &&
         isa_and_present<tile::SplatOp, mlir::arith::ConstantOp>(
             step->getOperand(1).getDefiningOp());
}

} // namespace

// The test is at the bottom, and is `index < end - step` because `index + step` might wrap.
void emit(Emitter &emitter, mlir::scf::ForOp op) {
  IRBuilder<> &ir = emitter.ir;
  SmallVector<Carrier, 4> carriers = carriersFor(emitter, op.getResults());
  for (auto [carrier, initial, argument, next] :
       zip_equal(carriers, op.getInitArgs(), op.getRegionIterArgs(), op.getYieldedValues()))
    if (advancesUniformly(argument, next))
      carrier.keepDistances(emitter.get(initial));
  Junction body(emitter, "for", carriers);
  Junction done(emitter, "done", carriers);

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
  Junction done(emitter, "done", carriersFor(emitter, op.getResults()));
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

void emit(Emitter &emitter, mlir::scf::WhileOp op) {
  Junction test(emitter, "while", carriersFor(emitter, op.getInits()));
  test.jump(op.getInits());
  test.enter(op.getBeforeArguments());
  emitter.emitBlock(*op.getBeforeBody());

  mlir::scf::ConditionOp condition = op.getConditionOp();
  for (auto [passed, argument, result] :
       zip_equal(condition.getArgs(), op.getAfterArguments(), op.getResults())) {
    emitter.set(argument, emitter.get(passed));
    emitter.set(result, emitter.get(passed));
  }
  emitter.emitIf(emitter.scalar(condition.getCondition()), [&] {
    emitter.emitBlock(*op.getAfterBody());
    test.jump(op.getYieldOp().getResults());
  });
  test.close();
  // A loop that never ends still needs somewhere to put the code after it.
  if (emitter.ir.GetInsertBlock()->getTerminator())
    emitter.ir.SetInsertPoint(emitter.newBlock("unreached"));
}

} // namespace despina::gpu
