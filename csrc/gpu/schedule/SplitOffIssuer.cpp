// SplitOffIssuer: give a matmul's loop to a warp of its own, and leave the others the epilogue.
//
//   producer   wait(empty[s]); tma_load(ring[s], full[s])
//   issuer     wait(read[t])
//              for k: wait(full[s]); tensor_mma(ring[s], acc[t]); commit(empty[s])
//              commit(summed[t])
//   the rest   wait(summed[t]); x = tensor_load(acc[t]); arrive(read[t]); ...
//
// Inside another loop, such as a persistent kernel's, two accumulators take turns if they fit. The
// tensor cores then work on one result while the other is stored.
//
// Legal when all the kernel's products are in one loop, start from zero and are read only after it,
// and nothing else reads the stages that the producer fills for them.
//
// Requires: layouts assigned; fences inserted.
#include "gpu/Passes.h"
#include "gpu/analysis/DependenceSlice.h"
#include "gpu/ir/Partition.h"
#include "gpu/ir/TensorBuffers.h"
#include "gpu/layout/Fragments.h"
#include "gpu/lower/Channels.h"
#include "gpu/rewrite/Counting.h"
#include "gpu/rewrite/Rewriting.h"
#include "tile/analysis/Values.h"

using namespace mlir;

namespace despina::gpu {
namespace {

struct Accumulator {
  TensorStoreOp zeroing;
  TensorLoadOp load;
  /// The first product that adds to it in each iteration.
  TensorMmaOp first;
};

/// What the issuer takes over.
struct Matmul {
  scf::ForOp loop;
  SmallVector<TensorMmaOp> products;
  SetVector<Operation *> waits, releases;
  llvm::MapVector<Value, Accumulator> accumulators;

  bool isInLoop(Operation *op) const { return op->getParentOp() == loop; }

  bool addAccumulator(TensorMmaOp product) {
    auto [entry, isNew] = accumulators.try_emplace(product.getAcc(), Accumulator{.first = product});
    Accumulator &accumulator = entry->second;
    if (!isNew)
      return tileTypeOf(product.getA()).getElementType() ==
             tileTypeOf(accumulator.first.getA()).getElementType();
    for (Operation *user : product.getAcc().getUsers()) {
      bool isBeside = user->getBlock() == loop->getBlock();
      auto store = dyn_cast<TensorStoreOp>(user);
      if (store && isBeside && !accumulator.zeroing && store->isBeforeInBlock(loop) &&
          tile::isAllZeroBits(store.getValue()))
        accumulator.zeroing = store;
      else if (isa<TensorLoadOp>(user) && isBeside && !accumulator.load &&
               loop->isBeforeInBlock(user))
        accumulator.load = cast<TensorLoadOp>(user);
      else if (!isa<TensorMmaOp>(user))
        return false;
    }
    return accumulator.zeroing && accumulator.load;
  }

  bool addOperand(Value operand) {
    while (auto view = operand.getDefiningOp<ViewOp>())
      operand = view.getSource();
    auto wait = operand.getDefiningOp<MbarrierWaitOp>();
    auto isProducers = [](Operation *op) { return op->getParentOfType<PartitionsOp>() != nullptr; };
    if (!wait || !isInLoop(wait) || llvm::none_of(wait.getMbarriers().getUsers(), isProducers))
      return false;
    waits.insert(wait);
    for (Value tile : wait.getResults()) {
      for (Operation *user : accessorsOf(allocationOf(tile))) {
        if (isa<MbarrierArriveOp>(user) && isInLoop(user))
          releases.insert(user);
        else if (user != wait && !isa<TensorMmaOp>(user) && !isProducers(user))
          return false;
      }
    }
    return true;
  }
};

std::optional<Matmul> findMatmul(func::FuncOp kernel, ArrayRef<TensorMmaOp> products) {
  Matmul matmul{dyn_cast<scf::ForOp>(products.front()->getParentOp()), llvm::to_vector(products)};
  if (!matmul.loop)
    return std::nullopt;
  for (TensorMmaOp product : products)
    if (!matmul.isInLoop(product) || !product.getScales().empty() ||
        !matmul.addOperand(product.getA()) || !matmul.addOperand(product.getB()) ||
        !matmul.addAccumulator(product))
      return std::nullopt;
  DependenceSlice control(kernel.getBody());
  control.add(matmul.loop.getOperation());
  auto suitsIssuer = [](Operation *op) {
    return isa<scf::ForOp, scf::IfOp>(op) || suitsOneThread(op);
  };
  return llvm::all_of(control.operations(), suitsIssuer) ? std::optional(matmul) : std::nullopt;
}

class Split {
public:
  Split(func::FuncOp kernel, Matmul &matmul, unsigned ownWarps)
      : kernel(kernel), matmul(matmul), loop(matmul.loop), builder(kernel.getContext()),
        loc(matmul.products.front().getLoc()), ownWarps(ownWarps) {}

  /// Returns how many accumulators take turns.
  unsigned run() {
    uint32_t columns = 0;
    for (Value buffer : llvm::make_first_range(matmul.accumulators))
      columns += cast<TensorBufferType>(buffer.getType()).getColumns();
    stages = loop->getParentOfType<scf::ForOp>() && 2 * columns <= TensorColumns ? 2 : 1;
    handOverStages();
    handOverAccumulators();
    moveToPartition();
    return stages;
  }

private:
  void handOverStages() {
    for (Operation *wait : matmul.waits) {
      issued.push_back(wait);
      if (isa<ProxyFenceOp>(wait->getNextNode()))
        issued.push_back(wait->getNextNode());
    }
    llvm::append_range(issued, matmul.products);
    for (Operation *op : matmul.releases) {
      auto release = cast<MbarrierArriveOp>(op);
      builder.setInsertionPoint(release);
      issued.push_back(
          TensorCommitOp::create(builder, loc, release.getMbarriers(), release.getIndex()));
      for (Operation *user : release.getMbarriers().getUsers())
        if (auto init = dyn_cast<MbarrierInitOp>(user))
          init.setArrivals(1);
      release.erase();
    }
  }

  Value makeMbarriers(unsigned arrivals) {
    builder.setInsertionPointToStart(&kernel.front());
    Value ring = AllocOp::create(builder, loc, mbarriersType(kernel.getContext(), stages), false);
    builder.setInsertionPointToStart((*kernel.getOps<OneThreadOp>().begin()).getBody());
    MbarrierInitOp::create(builder, loc, ring, arrivals);
    return ring;
  }

  void handOverAccumulators() {
    Value summed = makeMbarriers(1), read = makeMbarriers(ownWarps);
    Value runs = countRuns(*loop->getBlock());
    builder.setInsertionPoint(loop);
    Value one = constantIndex(builder, loc, 1), last = constantIndex(builder, loc, stages - 1);
    Value stage = arith::AndIOp::create(builder, loc, runs, last);
    Value parity =
        arith::AndIOp::create(builder, loc, arith::ShRUIOp::create(builder, loc, runs, last), one);
    Value isEmpty = arith::CmpIOp::create(builder, loc, arith::CmpIPredicate::sge,
                                          loop.getLowerBound(), loop.getUpperBound());
    // On the first lap, the phase before the first counts as having ended.
    issued.push_back(MbarrierWaitOp::create(builder, loc, TypeRange(), read, stage,
                                            arith::XOrIOp::create(builder, loc, parity, one),
                                            ValueRange()));
    builder.setInsertionPointAfter(loop);
    issued.push_back(TensorCommitOp::create(builder, loc, summed, stage));
    TensorWaitOp::create(builder, loc, summed, stage, parity, ValueRange());
    Operation *done = MbarrierArriveOp::create(builder, loc, read, stage,
                                               constantFlag(builder, loc, true), ValueRange());
    for (auto &[buffer, accumulator] : matmul.accumulators) {
      takeTurns(buffer, stage);
      startFromZero(accumulator, isEmpty, done);
      accumulator.load->moveBefore(done);
    }
  }

  void takeTurns(Value buffer, Value stage) {
    builder.setInsertionPointToStart(&kernel.front());
    Value ring = TensorAllocOp::create(builder, loc,
                                       cast<TensorBufferType>(buffer.getType()).withStages(stages));
    builder.setInsertionPoint(loop);
    buffer.replaceAllUsesWith(TensorIndexOp::create(builder, loc, ring, stage));
    buffer.getDefiningOp()->erase();
  }

  /// The first product overwrites the accumulator. If there is none, the readers clear it.
  void startFromZero(Accumulator &accumulator, Value isEmpty, Operation *before) {
    builder.setInsertionPoint(accumulator.first);
    Value isLater = arith::CmpIOp::create(builder, loc, arith::CmpIPredicate::ne,
                                          loop.getInductionVar(), loop.getLowerBound());
    accumulator.first.getAccumulatesMutable().assign(
        builder.createOrFold<arith::AndIOp>(loc, isLater, accumulator.first.getAccumulates()));
    builder.setInsertionPoint(before);
    accumulator.zeroing->moveBefore(scf::IfOp::create(builder, loc, isEmpty).thenYield());
  }

  void moveToPartition() {
    DependenceSlice slice(kernel.getBody());
    for (Operation *op : issued)
      slice.add(op);
    Block program;
    IRMapping copies;
    builder.setInsertionPointToEnd(&program);
    slice.clone(builder, copies);

    PartitionsOp old = partitionsOf(kernel);
    for (Operation &op : llvm::make_range(kernel.front().begin(), old->getIterator())) {
      if (Operation *copy = copies.lookupOrNull(&op)) {
        copy->replaceAllUsesWith(&op);
        copy->erase();
      }
    }
    // Registers move only between whole warpgroups, so three more warps come with the issuer.
    builder.setInsertionPoint(old);
    auto partitions = PartitionsOp::create(
        builder, old.getLoc(), builder.getDenseI32ArrayAttr({old.getWarps()[0], WarpsPerGroup}),
        nullptr, 2);
    partitions.getRegion(0).takeBody(old.getRegion(0));
    old.erase();
    builder.createBlock(&partitions.getRegion(1));
    Block &body = OneThreadOp::create(builder, loc, true).getRegion().emplaceBlock();
    body.getOperations().splice(body.end(), program.getOperations());

    // The views of a stage, which are now dead, still name what its wait gave.
    for (Operation *op : matmul.waits)
      op->replaceAllUsesWith(cast<MbarrierWaitOp>(op).getTiles());
    for (Operation *op : issued)
      op->erase();
  }

  func::FuncOp kernel;
  Matmul &matmul;
  scf::ForOp loop;
  OpBuilder builder;
  Location loc;
  unsigned ownWarps, stages = 1;
  /// What moves to the issuer, which also gets a copy of all that it depends on.
  SmallVector<Operation *> issued;
};

} // namespace

void splitOffIssuer(func::FuncOp kernel, Context &context) {
  SmallVector<TensorMmaOp> products;
  kernel.walk([&](TensorMmaOp product) { products.push_back(product); });
  if (products.empty() || !partitionsOf(kernel) || !context.allows(fastpath::IssuingWarp))
    return;
  std::optional<Matmul> matmul = findMatmul(kernel, products);
  if (!matmul)
    return context.decline(products.front(), fastpath::IssuingWarp,
                           "the warps that use its result issue it", reason::NotOnlyProducts);
  unsigned stages = Split(kernel, *matmul, context.options.numWarps).run();
  partitionsOf(kernel).walk([&](TensorMmaOp product) {
    context.remark(product, fastpath::IssuingWarp, stages > 1 ? "two-accumulators" : "issuer",
                   stages > 1 ? "issued by a warp of its own, into two accumulators in turn"
                              : "issued by a warp of its own");
  });
  eraseDeadCode(kernel);
}

} // namespace despina::gpu
