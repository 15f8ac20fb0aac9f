// ProducerChannels: the rings and mbarriers through which a producer hands tiles to its consumers.
//
//   producer: wait(empty[s]); expect(full[s]); tma_load(ring[s], full[s])
//   consumer: wait(full[s]);  use(ring[s]);    arrive(empty[s])
//
// Both sides step through a channel's stages in the same order, flipping a parity at each lap. The
// producer is the slice of the kernel that the loads need: its loops, conditions and scalar
// arithmetic. It runs as far ahead as the rings allow, across nested and successive loops alike,
// and the other warps never meet at a barrier for a load.
#include "gpu/analysis/DependenceSlice.h"
#include "gpu/analysis/Staging.h"
#include "gpu/layout/Fragments.h"
#include "gpu/lower/Channels.h"
#include "gpu/rewrite/Rewriting.h"
#include "tile/analysis/Accesses.h"

using namespace mlir;

namespace despina::gpu {

namespace {

/// The first dot in its block that needs what `read` gives. A small tile that none needs, such as a
/// scale, goes with the nearest dot.
Operation *dotServedBy(Operation *read) {
  llvm::SmallPtrSet<Operation *, 16> derived{read};
  Operation *nearest = nullptr;
  for (Operation *op = read->getNextNode(); op; op = op->getNextNode()) {
    auto isDerived = [&](Value value) { return derived.contains(value.getDefiningOp()); };
    bool isDot = isa<tile::DotOp>(op);
    if (isDot && llvm::any_of(op->getOperands().take_front(2), isDerived))
      return op;
    nearest = !nearest && isDot ? op : nearest;
    if (llvm::any_of(op->getOperands(), isDerived))
      derived.insert(op);
  }
  return isSmallRead(read) ? nearest : nullptr;
}

/// The consumer may have to finish a loop before the producer gets past it.
bool hasNoLoopBetween(Operation *first, Operation *last) {
  return std::none_of(first->getIterator(), last->getIterator(),
                      [](Operation &op) { return isa<RegionBranchOpInterface>(op); });
}

/// Reads in one block that one dot consumes. They travel together, under one pair of mbarriers.
using Delivery = SmallVector<const StagedLoad *, 2>;

struct Channel {
  SmallVector<Delivery> deliveries;
  SmallVector<Value> rings;
  Value full, empty;

  unsigned stages() const { return deliveries.front().front()->ring.getStages(); }
};

SmallVector<Delivery> groupDeliveries(ArrayRef<StagedLoad> reads) {
  SmallVector<Delivery> deliveries;
  for (const StagedLoad &read : reads) {
    Operation *consumer = dotServedBy(read.op);
    auto *found = llvm::find_if(deliveries, [&](const Delivery &other) {
      return consumer && dotServedBy(other.front()->op) == consumer &&
             hasNoLoopBetween(other.front()->op, read.op);
    });
    (found == deliveries.end() ? deliveries.emplace_back() : *found).push_back(&read);
  }
  return deliveries;
}

/// The producer runs ahead across loops, so their rings cannot simply overlap in memory. Loops
/// that follow each other use one channel instead, as do the two arms of a conditional.
bool canShare(const Delivery &first, const Delivery &second) {
  auto one = first.front()->op->getParentOfType<scf::ForOp>();
  auto other = second.front()->op->getParentOfType<scf::ForOp>();
  auto alike = [](const StagedLoad *a, const StagedLoad *b) {
    return a->ring == b->ring && a->op->getName() == b->op->getName();
  };
  const bool takeTurns =
      one || other ? one && other && !one->isAncestor(other) && !other->isAncestor(one)
                   : insideMutuallyExclusiveRegions(first.front()->op, second.front()->op);
  return takeTurns && std::ranges::equal(first, second, alike);
}

SmallVector<Channel> assignChannels(ArrayRef<StagedLoad> reads) {
  SmallVector<Channel> channels;
  for (const Delivery &delivery : groupDeliveries(reads)) {
    auto *found = llvm::find_if(channels, [&](const Channel &channel) {
      return llvm::all_of(channel.deliveries,
                          [&](const Delivery &other) { return canShare(delivery, other); });
    });
    (found == channels.end() ? channels.emplace_back() : *found).deliveries.push_back(delivery);
  }
  return channels;
}

bool isBox(const StagedLoad *read) { return isa<MappedReadOp>(read->op); }

/// TMA arrives once for each box; then each of the producer's threads, once for all its copies.
unsigned arrivalsFor(const Delivery &delivery) {
  return llvm::count_if(delivery, isBox) +
         (llvm::all_of(delivery, isBox) ? 0 : WarpsPerGroup * WarpSize);
}

/// Reserves the channel's memory at the kernel's start, and initialises its mbarriers in `setUp`.
void allocate(OneThreadOp setUp, Channel &channel, unsigned ownWarps) {
  OpBuilder builder = OpBuilder::atBlockBegin(setUp->getBlock());
  OpBuilder inside = OpBuilder::atBlockBegin(setUp.getBody());
  const Delivery &delivery = channel.deliveries.front();
  Location loc = delivery.front()->op->getLoc();
  for (const StagedLoad *read : delivery)
    channel.rings.push_back(AllocOp::create(builder, loc, read->ring, true));
  auto mbarriers = [&](unsigned arrivals) {
    Value ring =
        AllocOp::create(builder, loc, mbarriersType(builder.getContext(), channel.stages()), false);
    MbarrierInitOp::create(inside, setUp.getLoc(), ring, arrivals);
    return ring;
  };
  channel.full = mbarriers(arrivalsFor(delivery));
  // A tile that is read once is never waited for again.
  if (channel.stages() > 1)
    channel.empty = mbarriers(ownWarps);
}

scf::IfOp yieldAlso(scf::IfOp branch, TypeRange added) {
  OpBuilder builder(branch);
  SmallVector<Type> types(branch.getResultTypes());
  llvm::append_range(types, added);
  auto widened = scf::IfOp::create(builder, branch.getLoc(), types, branch.getCondition());
  for (auto [from, to] : llvm::zip(branch->getRegions(), widened->getRegions())) {
    to.takeBody(from);
    if (to.empty()) {
      builder.createBlock(&to);
      scf::YieldOp::create(builder, branch.getLoc());
    }
  }
  branch.replaceAllUsesWith(widened.getResults().drop_back(added.size()));
  branch.erase();
  return widened;
}

/// Threads one channel's stage and parity through the control flow, building each delivery.
class ChannelBuilder {
public:
  ChannelBuilder(const Channel &channel, SmallVectorImpl<Operation *> &producerOps)
      : channel(channel), producerOps(producerOps) {}

  /// The stage, then the parity of its current lap.
  using Position = SmallVector<Value, 2>;

  Position walk(Block &block, Position position) {
    for (Operation *op : llvm::to_vector(llvm::make_pointer_range(block))) {
      const auto *delivery = llvm::find_if(channel.deliveries, [&](const Delivery &each) {
        return op->isAncestor(each.back()->op);
      });
      if (delivery == channel.deliveries.end())
        continue;
      if (auto loop = dyn_cast<scf::ForOp>(op))
        position = walkLoop(loop, position);
      else if (auto branch = dyn_cast<scf::IfOp>(op))
        position = walkBranch(branch, position);
      else
        position = deliver(*delivery, position);
    }
    return position;
  }

private:
  Position walkLoop(scf::ForOp loop, const Position &position) {
    loop = carryAlso(loop, position);
    Position carried(loop.getRegionIterArgs().take_back(2));
    for (auto [argument, next] : llvm::zip(carried, walk(*loop.getBody(), carried)))
      yieldFor(argument, next);
    return loop.getResults().take_back(2);
  }

  Position walkBranch(scf::IfOp branch, const Position &position) {
    branch = yieldAlso(branch, ValueRange(position).getTypes());
    for (Region &region : branch->getRegions()) {
      Operation *yield = region.front().getTerminator();
      yield->insertOperands(yield->getNumOperands(), walk(region.front(), position));
    }
    return branch.getResults().take_back(2);
  }

  // The consumer waits at the first read's place, which is before every use. The producer fills at
  // the last one's, which is after every address.
  Position deliver(const Delivery &delivery, const Position &position) {
    OpBuilder builder(delivery.front()->op);
    Location loc = delivery.front()->op->getLoc();
    Value stage = position[0], parity = position[1], one = constantIndex(builder, loc, 1);
    Value flipped = arith::XOrIOp::create(builder, loc, parity, one);
    SmallVector<Value> tiles;
    for (Value ring : channel.rings)
      tiles.push_back(IndexOp::create(builder, loc, ring, stage));
    auto wait = MbarrierWaitOp::create(builder, loc, ValueRange(tiles).getTypes(), channel.full,
                                       stage, parity, tiles);
    for (auto [read, tile] : llvm::zip(delivery, wait.getResults()))
      replaceRead(read->op, tile);

    builder.setInsertionPoint(delivery.back()->op);
    // On the first lap, the phase before the first counts as having ended.
    if (channel.empty)
      producerOps.push_back(MbarrierWaitOp::create(builder, loc, TypeRange(), channel.empty, stage,
                                                   flipped, ValueRange()));
    for (auto [read, tile] : llvm::zip(delivery, tiles))
      fill(builder, read->op, tile, stage);
    if (!llvm::all_of(delivery, isBox))
      producerOps.push_back(AsyncArriveOp::create(builder, loc, channel.full, stage));
    Value following = arith::AddIOp::create(builder, loc, stage, one);
    Value lapEnds = arith::CmpIOp::create(builder, loc, arith::CmpIPredicate::eq, following,
                                          constantIndex(builder, loc, channel.stages()));
    Position next{
        arith::SelectOp::create(builder, loc, lapEnds, constantIndex(builder, loc, 0), following),
        arith::SelectOp::create(builder, loc, lapEnds, flipped, parity)};
    if (channel.empty) {
      // The release follows its dot wherever that moves, so its flag is made first of all.
      builder.setInsertionPointAfterValue(channel.empty);
      Value always = constantFlag(builder, loc, true);
      builder.setInsertionPoint(wait->getBlock()->getTerminator());
      MbarrierArriveOp::create(builder, loc, channel.empty, stage, always, wait.getResults());
    }
    return next;
  }

  void fill(OpBuilder &builder, Operation *read, Value tile, Value stage) const {
    Location loc = read->getLoc();
    if (auto mapped = dyn_cast<MappedReadOp>(read))
      return llvm::append_range(producerOps, startTma(builder, mapped, mapped.getCoordinates(),
                                                      tile, channel.full, stage));
    auto load = cast<tile::LoadOp>(read);
    auto copy = AsyncCopyOp::create(builder, loc, load.getPointers(), tile,
                                    constantFlag(builder, loc, true), load.getMask());
    tile::setAccessShape(copy, tile::accessShapeOf(load, axesOf(load).rank()));
    producerOps.push_back(copy);
  }

  static void replaceRead(Operation *read, Value tile) {
    OpBuilder builder(read);
    read->getResult(0).replaceAllUsesWith(readStaged(builder, read, tile));
  }

  const Channel &channel;
  SmallVectorImpl<Operation *> &producerOps;
};

/// Moves `ops` to a partition that starts after `setUp`, with a copy of all that they depend on.
void splitOffProducer(func::FuncOp kernel, OneThreadOp setUp, ArrayRef<Operation *> ops) {
  DependenceSlice slice(kernel.getBody());
  for (Operation *op : ops)
    slice.add(op);
  Location loc = kernel.getLoc();
  OpBuilder builder = OpBuilder::atBlockBegin(&kernel.front());
  auto partitions =
      PartitionsOp::create(builder, loc, builder.getDenseI32ArrayAttr({WarpsPerGroup}), nullptr, 1);
  builder.createBlock(&partitions.getRegion(0));
  IRMapping copies;
  slice.clone(builder, copies);
  // A thread may not exit with copies in flight.
  if (llvm::any_of(ops, llvm::IsaPred<AsyncCopyOp>)) {
    AsyncCommitOp::create(builder, loc);
    AsyncWaitOp::create(builder, loc, 0);
  }

  // Both sides use the same channels.
  for (AllocOp ring : llvm::make_early_inc_range(kernel.getOps<AllocOp>())) {
    ring->moveBefore(partitions);
    Operation *copy = copies.lookup(ring.getOperation());
    copy->replaceAllUsesWith(ring);
    copy->erase();
  }
  setUp->moveBefore(partitions);
  for (Operation *op : ops)
    op->erase();
}

} // namespace

void buildProducerChannels(func::FuncOp kernel, ArrayRef<StagedLoad> loads, unsigned ownWarps) {
  Location loc = kernel.getLoc();
  OpBuilder builder = OpBuilder::atBlockBegin(&kernel.front());
  auto setUp = OneThreadOp::create(builder, loc, false);
  builder.createBlock(&setUp.getRegion());
  ProxyFenceOp::create(builder, loc);

  SmallVector<Operation *> producerOps;
  for (Channel &channel : assignChannels(loads)) {
    builder.setInsertionPointToStart(&kernel.front());
    allocate(setUp, channel, ownWarps);
    Value zero = constantIndex(builder, loc, 0);
    ChannelBuilder(channel, producerOps).walk(kernel.front(), {zero, zero});
  }
  builder.setInsertionPointToStart(setUp.getBody());
  for (unsigned map : llvm::seq(tensorMapsOf(kernel).size()))
    PrefetchTensorMapOp::create(builder, loc, map);
  splitOffProducer(kernel, setUp, producerOps);
}

} // namespace despina::gpu
