// IsolateRoles: give each worker of a fork its warps, and all that it needs from outside.
//
// What follows from the arguments by arithmetic is computed again by the worker, so that ptxas
// knows it to be uniform. Any other scalar travels through the mailbox.
//
//   n = load(p); row = pid * 64           n = load(p)
//   fork: use(row, n)              ==>    fork passing n: use(pid * 64, n)
//
// A worker that only waits and issues copies runs in one thread.
//
// Requires: equal values merged for the last time, since that reaches into regions.
#include "gpu/Passes.h"
#include "gpu/ir/Forks.h"
#include "gpu/ir/Partition.h"
#include "gpu/layout/Fragments.h"
#include "tile/analysis/Values.h"

#include <mlir/Transforms/RegionUtils.h>

using namespace mlir;

namespace despina::gpu {
namespace {

class Isolation {
public:
  Isolation(Region &worker, SetVector<Value> &passed)
      : worker(worker), builder(OpBuilder::atBlockBegin(&worker.front())), passed(passed) {}

  void run() {
    SmallVector<OpOperand *> uses;
    worker.walk([&](Operation *op) {
      for (OpOperand &use : op->getOpOperands())
        if (!worker.isAncestor(use.get().getParentRegion()))
          uses.push_back(&use);
    });
    for (OpOperand *use : uses)
      use->set(inWorker(use->get()));
  }

private:
  static bool isKnownToAll(Value value) {
    return tile::parameterNumber(value) || value.getDefiningOp<AllocOp>();
  }

  /// A tile here can only be one that the worker's own was merged with.
  bool isRepeatable(Value value) {
    if (auto known = repeatable.find(value); known != repeatable.end())
      return known->second;
    Operation *op = value.getDefiningOp();
    bool answer = isKnownToAll(value) ||
                  (op && isMemoryEffectFree(op) && !isa<scf::SCFDialect>(op->getDialect()) &&
                   (isTile(value) || isa<BufferType>(value.getType()) ||
                    llvm::all_of(op->getOperands(), [&](Value operand) {
                      return !isTile(operand) && isRepeatable(operand);
                    })));
    return repeatable[value] = answer;
  }

  Value inWorker(Value value) {
    if (isKnownToAll(value) || copies.contains(value))
      return copies.lookupOrDefault(value);
    if (!isRepeatable(value)) {
      if (isTile(value))
        throw KernelError("a worker cannot use a tile that other warps hold",
                          tile::sourceStack(value.getLoc()));
      passed.insert(value);
      return value;
    }
    for (Value operand : value.getDefiningOp()->getOperands())
      inWorker(operand);
    builder.clone(*value.getDefiningOp(), copies);
    return copies.lookup(value);
  }

  Region &worker;
  OpBuilder builder;
  SetVector<Value> &passed;
  IRMapping copies;
  DenseMap<Value, bool> repeatable;
};

/// The largest come first, so that each starts where its warpgroups may. Returns the end.
unsigned placeWorkers(ForkOp fork, unsigned ownWarps) {
  ArrayRef<int32_t> warps = fork.getWarps();
  auto order = llvm::to_vector(llvm::seq(warps.size()));
  llvm::sort(order,
             [&](size_t a, size_t b) { return std::pair(warps[b], a) < std::pair(warps[a], b); });
  SmallVector<int32_t> starts(warps.size());
  unsigned next = ownWarps;
  for (size_t number : order) {
    next = llvm::alignTo(next, std::min<unsigned>(warps[number], WarpsPerGroup));
    starts[number] = int32_t(next);
    next += warps[number];
  }
  fork.setStarts(ArrayRef(starts));
  return fork.getRegisters() && ownWarps >= WarpsPerGroup ? llvm::alignTo(next, WarpsPerGroup)
                                                          : next;
}

void narrowToOneThread(Region &worker, const Target &target) {
  auto suits = [](Operation *op) { return WalkResult(success(suitsOneThread(op))); };
  if (worker.walk(suits).wasInterrupted())
    return;
  Block &all = worker.front();
  OpBuilder builder = OpBuilder::atBlockEnd(&all);
  auto one = OneThreadOp::create(builder, worker.getLoc(), target.hasSm90Instructions());
  Block &body = one.getRegion().emplaceBlock();
  body.getOperations().splice(body.end(), all.getOperations(), all.begin(), one->getIterator());
}

Value makeMailbox(func::FuncOp kernel, size_t slots) {
  OpBuilder builder = OpBuilder::atBlockBegin(&kernel.front());
  auto type = BufferType::get(RankedTensorType::get(1, builder.getI64Type()), LinearMap());
  auto mailbox = AllocOp::create(builder, kernel.getLoc(), type.withStages(slots), false);
  mailbox.setAlignment(MailboxSlotBytes);
  return mailbox;
}

} // namespace

void isolateRoles(func::FuncOp kernel, Context &context) {
  constexpr unsigned MostWarps = 32;
  const unsigned own = context.options.numWarps;
  SmallVector<ForkOp, 1> forks = forksOf(kernel);
  size_t mostPassed = 0;
  unsigned warps = own;
  for (ForkOp fork : forks) {
    SetVector<Value> passed;
    for (Region &worker : fork.getWorkers()) {
      Isolation(worker, passed).run();
      narrowToOneThread(worker, context.target);
    }
    fork.getPassedMutable().assign(passed.getArrayRef());
    mostPassed = std::max(mostPassed, passed.size());
    warps = std::max(warps, placeWorkers(fork, own));
  }
  if (forks.empty())
    return;
  if (warps > MostWarps)
    throw OutOfResources(uint64_t{warps} * WarpSize, uint64_t{MostWarps} * WarpSize, "threads");
  attribute::WorkerWarps.set(kernel, warps - own);
  if (mostPassed || !isOnlyFork(forks.front())) {
    Value mailbox = makeMailbox(kernel, 1 + mostPassed);
    for (ForkOp fork : forks)
      fork.getMailboxMutable().assign(mailbox);
  }
}

} // namespace despina::gpu
