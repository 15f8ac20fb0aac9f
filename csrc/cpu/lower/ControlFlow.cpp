// Loops and conditionals. Tiles are moved between buffers by the emitter; only scalars flow here.
#include "cpu/lower/Building.h"
#include "cpu/lower/Steps.h"
#include "tile/analysis/Polling.h"
#include "tile/analysis/Values.h"

using namespace mlir;

namespace despina::cpu::lower {

namespace {

/// A block that scalars enter along several edges.
class Junction {
public:
  Junction(Emitter &emitter, const char *name, ValueRange receivers)
      : block(newBlock(emitter.builder, name)), emitter(emitter) {
    for (Value receiver : receivers)
      phis.push_back(tile::isTile(receiver)
                         ? nullptr
                         : llvm::PHINode::Create(emitter.registerType(receiver), 2, "", block));
  }

  /// Says what an edge from the current block brings.
  void pass(ValueRange values) {
    for (auto [phi, value] : llvm::zip_equal(phis, values))
      if (phi)
        phi->addIncoming(emitter.scalar(value), emitter.builder.GetInsertBlock());
  }

  void jump(ValueRange values) {
    pass(values);
    emitter.builder.CreateBr(block);
  }

  void enter(ValueRange receivers) {
    block->moveAfter(&block->getParent()->back());
    emitter.builder.SetInsertPoint(block);
    for (auto [phi, receiver] : llvm::zip_equal(phis, receivers))
      if (phi)
        emitter.bind(receiver, phi);
  }

  llvm::BasicBlock *block;

private:
  Emitter &emitter;
  SmallVector<llvm::PHINode *> phis;
};

} // namespace

static uint64_t workOfTrip(Operation *loop);

/// All of a loop's work, if it is known to be too little to poll for.
static std::optional<uint64_t> workIfShort(scf::ForOp loop) {
  const std::optional<APInt> trips = loop.getStaticTripCount();
  if (!trips)
    return std::nullopt;
  const uint64_t work = trips->getLimitedValue(Program::WorkPerPoll) * workOfTrip(loop);
  return work < Program::WorkPerPoll ? std::optional(work) : std::nullopt;
}

/// Counts operations on elements, roughly, but for those in loops that poll for themselves.
static uint64_t workOfTrip(Operation *loop) {
  uint64_t work = 1;
  loop->walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (op != loop && isa<LoopLikeOpInterface>(op)) {
      work += isa<scf::ForOp>(op) ? workIfShort(cast<scf::ForOp>(op)).value_or(0) : 0;
      return WalkResult::skip();
    }
    int64_t elements = 1;
    for (const Value operand : op->getOperands())
      elements = std::max(elements, llvm::product_of(shapeOf(operand)));
    work += isa<tile::DotOp>(op) ? elements * shapeOf(op->getOperand(0)).back() / 16 : elements;
    return WalkResult::advance();
  });
  return std::min(work, Program::WorkPerPoll);
}

void emitControlFlow(Emitter &emitter, scf::ForOp loop) {
  llvm::IRBuilder<> &builder = emitter.builder;
  llvm::Value *first = emitter.scalar(loop.getLowerBound());
  llvm::Value *end = emitter.scalar(loop.getUpperBound()), *step = emitter.scalar(loop.getStep());
  llvm::Value *runs = builder.CreateICmpSLT(first, end);
  if (tile::constantInteger(loop.getStep()).value_or(0) <= 0) {
    llvm::Value *advances = builder.CreateICmpSGT(step, llvm::ConstantInt::get(step->getType(), 0));
    emitter.program.emitAssert(
        builder.CreateOr(advances, builder.CreateNot(runs)), builder.getInt64(0),
        {"this loop would never end: its step is 0", {}, tile::sourceStack(loop.getLoc())});
  }

  Junction body(emitter, "for", loop.getRegionIterArgs()), after(emitter, "end", loop.getResults());
  llvm::PHINode *index = llvm::PHINode::Create(first->getType(), 2, "", body.block);
  auto branch = [&](llvm::Value *goesOn, llvm::Value *next, ValueRange carried) {
    index->addIncoming(next, builder.GetInsertBlock());
    body.pass(carried);
    after.pass(carried);
    return builder.CreateCondBr(goesOn, body.block, after.block);
  };
  llvm::Instruction *entry = branch(runs, first, loop.getInitArgs());
  body.enter(loop.getRegionIterArgs());
  emitter.bind(loop.getInductionVar(), index);
  // The distance left cannot overflow, as the next index might.
  llvm::Value *hasNext = builder.CreateICmpUGT(builder.CreateSub(end, index), step);
  emitter.trips[loop] = {entry, hasNext};
  emitter.emitBlock(*loop.getBody());
  if (!workIfShort(loop))
    emitter.program.emitPoll(workOfTrip(loop));
  branch(hasNext, builder.CreateAdd(index, step), loop.getYieldedValues());
  after.enter(loop.getResults());
}

static bool mayWaitForOthers(scf::WhileOp loop) {
  auto check = [](Operation *op) { return WalkResult(failure(tile::observesOthers(op))); };
  // A loop that carries nothing can only be ended by what it reads.
  return loop.walk(check).wasInterrupted() || loop.getInits().empty();
}

void emitControlFlow(Emitter &emitter, scf::WhileOp loop) {
  Junction test(emitter, "while", loop.getBeforeArguments());
  Junction body(emitter, "do", loop.getAfterArguments()), after(emitter, "end", loop.getResults());
  test.jump(loop.getInits());
  test.enter(loop.getBeforeArguments());
  emitter.emitBlock(*loop.getBeforeBody());
  scf::ConditionOp condition = loop.getConditionOp();
  body.pass(condition.getArgs());
  after.pass(condition.getArgs());
  emitter.builder.CreateCondBr(emitter.scalar(condition.getCondition()), body.block, after.block);

  body.enter(loop.getAfterArguments());
  emitter.emitBlock(*loop.getAfterBody());
  if (mayWaitForOthers(loop))
    emitter.program.emitWait(Waiting::Perhaps);
  else
    emitter.program.emitPoll(workOfTrip(loop));
  test.jump(loop.getYieldOp().getOperands());
  after.enter(loop.getResults());
}

void emitControlFlow(Emitter &emitter, scf::IfOp branch) {
  Junction taken(emitter, "then", {}), otherwise(emitter, "else", {});
  Junction after(emitter, "end", branch.getResults());
  emitter.builder.CreateCondBr(emitter.scalar(branch.getCondition()), taken.block, otherwise.block);
  for (auto [side, block] :
       {std::pair(&taken, branch.thenBlock()), std::pair(&otherwise, branch.elseBlock())}) {
    side->enter({});
    if (block)
      emitter.emitBlock(*block);
    after.jump(block ? ValueRange(block->getTerminator()->getOperands()) : ValueRange());
  }
  after.enter(branch.getResults());
}

} // namespace despina::cpu::lower
