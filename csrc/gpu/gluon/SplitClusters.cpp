// SplitClusters: turn the program of a cluster into that of one of its blocks.
//
// Layouts were assigned as if the blocks were further warps. Here each tile loses the bits that
// those take, and is then what one block holds:
//
//   tensor<256xf32> warps [32, 64, 128]   ==>   tensor<128xf32> warps [32, 64]     for 2 blocks
//
// Most ops need no more. An iota adds the block's share. Where elements change block, each block
// stores its own, and reads what it needs from its peers between two cluster barriers. Of the
// blocks that hold copies, only the first writes memory, unless the author has told them apart.
//
// Requires: layouts assigned.
#include "gpu/Passes.h"
#include "gpu/analysis/LayoutChoice.h"
#include "gpu/gluon/Dependence.h"
#include "gpu/ir/Partition.h"
#include "gpu/ir/Rearranging.h"
#include "gpu/rewrite/Rewriting.h"
#include "tile/analysis/Accesses.h"
#include "tile/analysis/Values.h"

using namespace mlir;

namespace despina::gpu {
namespace {

/// How a tile is dealt out to the blocks.
struct Share {
  /// For each bit of a block's rank, the bit of the whole tile that it stands for, or zero.
  LinearMap blocks;
  /// From an element of the whole tile to its number in its block.
  LinearMap toOwn;
};

class Splitter {
public:
  Splitter(func::FuncOp kernel, unsigned warps)
      : kernel(kernel), builder(kernel.getLoc(), kernel.getContext()), warps(warps),
        rankBits(llvm::Log2_32(clusterBlocksOf(kernel))) {}

  void run() {
    for (Operation *op : allOps())
      if (needsWholeTiles(op))
        giveWholeTiles(op);
    const SmallVector<Operation *> ops = allOps();
    const Dependence ranks(kernel, llvm::IsaPred<BlockRankOp>);
    ownToBlock.insert_range(
        llvm::make_filter_range(ops, [&](Operation *op) { return ranks.differs(op); }));
    for (Operation *op : ops) {
      for (Value result : op->getResults())
        narrow(result);
      for (Region &region : op->getRegions())
        for (Value argument : region.empty() ? ValueRange() : ValueRange(region.getArguments()))
          narrow(argument);
    }
    for (Operation *op : ops) {
      builder.setLoc(op->getLoc());
      builder.setInsertionPointAfter(op);
      adapt(op);
    }
  }

private:
  SmallVector<Operation *> allOps() {
    SmallVector<Operation *> ops;
    kernel.getBody().walk([&](Operation *op) { ops.push_back(op); });
    return ops;
  }

  LinearMap blocksOf(Value tile) const {
    return LinearMap(layoutOf(tile).warps().images().take_back(rankBits));
  }

  LinearMap ownWarpsOf(const Layout &layout) const {
    return LinearMap(layout.warps().images().drop_back(rankBits));
  }

  LinearMap noBlocks() const { return LinearMap(SmallVector<uint32_t>(rankBits)); }

  // Before the tiles are narrowed.

  bool needsWholeTiles(Operation *op) const {
    if (auto scan = dyn_cast<tile::ScanOp>(op))
      return blocksOf(op->getResult(0)).outputMask() &
             axesOf(op->getResult(0)).mask(scan.getAxis());
    return isa<tile::GatherOp, tile::SliceOp, tile::HistogramOp, PadOp>(op) || renumbers(op);
  }

  void giveWholeTiles(Operation *op) {
    auto whole = [&](Value tile) {
      const Layout &layout = layoutOf(tile);
      return withLayout(tile.getType(),
                        {layout.bits(), layout.lanes(), ownWarpsOf(layout).joined(noBlocks())});
    };
    builder.setLoc(op->getLoc());
    builder.setInsertionPoint(op);
    for (OpOperand &use : op->getOpOperands())
      if (isTile(use.get()) && whole(use.get()) != use.get().getType())
        use.set(ConvertLayoutOp::create(builder, whole(use.get()), use.get()));
    builder.setInsertionPointAfter(op);
    for (Value result : op->getResults()) {
      Type split = result.getType();
      result.setType(whole(result));
      if (split != result.getType()) {
        auto convert = ConvertLayoutOp::create(builder, split, result);
        result.replaceAllUsesExcept(convert, convert);
      }
    }
  }

  // Types.

  static RankedTensorType without(RankedTensorType type, uint32_t bits, Location loc) {
    Axes axes(type.getShape());
    SmallVector<int64_t> shape(type.getShape());
    for (auto [axis, extent] : llvm::enumerate(shape)) {
      if (bits & axes.mask(axis) && axes.isPadded(axis))
        throw KernelError("an axis that the blocks of a cluster share must be a power of two",
                          tile::sourceStack(loc));
      extent >>= std::popcount(bits & axes.mask(axis));
    }
    return RankedTensorType::get(shape, type.getElementType());
  }

  void narrow(Value value) {
    if (auto type = dyn_cast<BufferType>(value.getType()); type && !type.holdsMbarriers()) {
      Placement placement = type.getPlacement();
      const uint32_t bits = std::exchange(placement.blocks, {}).outputMask();
      value.setType(BufferType::get(
          type.getContext(), type.getStages(), without(type.getTile(), bits, value.getLoc()),
          LinearMap(llvm::filter_to_vector(type.getOffsets().images(), std::identity())),
          placement));
    } else if (isTile(value)) {
      const Layout layout = layoutOf(value);
      const uint32_t bits = blocksOf(value).outputMask();
      const Share &share = shares[value] = {blocksOf(value), axesOf(value).dropping(bits)};
      wholeTypes[value] = tileTypeOf(value);
      value.setType(
          withLayout(without(tileTypeOf(value), bits, value.getLoc()),
                     {layout.bits() - std::popcount(bits), layout.lanes().then(share.toOwn),
                      ownWarpsOf(layout).then(share.toOwn)}));
    }
  }

  Share shareOf(Value value) const { return isTile(value) ? shares.at(value) : Share{noBlocks()}; }

  // Ops.

  void adapt(Operation *op) {
    if (op->getNumResults() == 1 && shareOf(op->getResult(0)).blocks.outputMask())
      tile::forgetMaskRuns(op);
    if (isTileAccess(op))
      shortenVectors(op);
    TypeSwitch<Operation *>(op)
        .Case([&](arith::ConstantOp constant) {
          if (auto splat = dyn_cast<SplatElementsAttr>(constant.getValue()))
            constant.setValueAttr(splat.resizeSplat(tileTypeOf(constant)));
        })
        .Case<tile::ProgramIdOp, tile::NumProgramsOp>([&](auto count) {
          if (count.getAxis() == 0)
            follow(count, [&](Value own) {
              return arith::ShRUIOp::create(builder, own, integer(rankBits));
            });
        })
        .Case([&](tile::IotaOp iota) { follow(iota, [&](Value own) { return inWhole(own); }); })
        .Case([&](ConvertLayoutOp convert) { adaptConversion(convert); })
        .Case([&](tile::ReduceOp reduce) { adaptReduction(reduce); })
        .Case<tile::StoreOp, tile::AtomicOp, tile::CompareExchangeOp>(
            [&](auto) { leaveToFirstCopy(op, shareOf(op->getOperand(0))); })
        .Case([&](tile::PrintOp print) {
          auto tile = llvm::find_if(print.getValues(), isTile);
          leaveToFirstCopy(op,
                           tile == print.getValues().end() ? Share{noBlocks()} : shareOf(*tile));
        });
  }

  /// Has the users of `value` take what `make` builds from it.
  void follow(Value value, function_ref<Value(Value)> make) {
    SmallVector<OpOperand *> uses(llvm::make_pointer_range(value.getUses()));
    Value made = make(value);
    for (OpOperand *use : uses)
      use->set(made);
    if (isTile(value))
      inherit(made, value);
  }

  void inherit(Value heir, Value tile) {
    const Share share = shares.at(tile);
    const RankedTensorType type = wholeTypes.at(tile);
    shares[heir] = share;
    wholeTypes[heir] = type;
  }

  Value integer(uint32_t value) { return tile::integerConstant(builder, value, 32); }

  Value inWhole(Value own) {
    const LinearMap blocks = shares.at(own).blocks;
    auto spread = [&](Value scalar) {
      return tile::SplatOp::create(builder, own.getType(), scalar);
    };
    Value number = own;
    uint32_t size = 1U << layoutOf(own).bits();
    for (uint32_t bit = 1; bit <= blocks.outputMask(); bit *= 2) {
      if (!blocks.contains(bit))
        continue;
      if (bit < size) // Adding the bits from here up to themselves moves them up by one.
        number = arith::AddIOp::create(
            builder, number, arith::AndIOp::create(builder, number, spread(integer(-bit))));
      size *= 2;
      Value isSet =
          arith::AndIOp::create(builder,
                                arith::ShRUIOp::create(builder, BlockRankOp::create(builder),
                                                       integer(blocks.positionOf(bit))),
                                integer(1));
      number = arith::AddIOp::create(builder, number,
                                     spread(arith::MulIOp::create(builder, isSet, integer(bit))));
    }
    return number;
  }

  /// No vector may run across a bit that has gone.
  void shortenVectors(Operation *access) {
    Value pointers = access->getOperand(0);
    Axes axes(wholeTypes.at(pointers).getShape());
    tile::AccessShape shape = tile::accessShapeOf(access, axes.rank());
    for (unsigned axis = 0; axis < axes.rank(); ++axis) {
      if (uint32_t gone = axes.coordinate(shares.at(pointers).blocks.outputMask(), axis)) {
        shape.vector[axis] = std::min<int64_t>(shape.vector[axis], gone & -gone);
        shape.piece[axis] = std::min(shape.piece[axis], shape.vector[axis]);
      }
    }
    tile::setAccessShape(access, shape);
  }

  /// `places` and `shifts` are those of `gpu.cluster_load`, but with a rank's bits at `RankShift`.
  static constexpr unsigned RankShift = 24;
  Value fetch(Value own, Type type, const LinearMap &places, const LinearMap &shifts) {
    bool isOwn = places.outputMask() >> RankShift == 0;
    for (auto [bit, shift] : llvm::enumerate(shifts.images()))
      isOwn &= shift >> RankShift == 1U << bit;
    auto meet = [&] {
      if (!isOwn)
        ClusterBarrierOp::create(builder);
    };
    const unsigned bits = layoutOf(own).bits();
    auto packed = [&](const LinearMap &map) {
      return llvm::map_to_vector(map.images(), [&](uint32_t place) {
        return int32_t(place % (1U << RankShift) | place >> RankShift << bits);
      });
    };
    auto stage = BufferType::get(tileTypeOf(own).dropEncoding(), LinearMap::identity(bits));
    auto ring = AllocOp::create(builder, stage.withStages(1), false);
    ring.setAlignment(VectorBytes);
    Value buffer = SubviewOp::create(builder, stage, ring, integer(0));
    SharedStoreOp::create(builder, own, buffer);
    meet();
    Value fetched = ClusterLoadOp::create(builder, type, buffer, packed(places), packed(shifts));
    meet();
    KeepAliveOp::create(builder, buffer);
    return fetched;
  }

  static uint32_t rankBit(unsigned bit) { return 1U << (RankShift + bit); }

  void adaptConversion(ConvertLayoutOp convert) {
    const Share from = shares.at(convert.getSource()), to = shares.at(convert);
    if (from.blocks == to.blocks)
      return;
    auto placeOf = [&](uint32_t bit) {
      return bit && from.blocks.contains(bit) ? rankBit(from.blocks.positionOf(bit))
                                              : from.toOwn(bit);
    };
    LinearMap places, shifts;
    for (unsigned bit = 0; bit < to.toOwn.bits(); ++bit)
      if (to.toOwn[bit])
        places.append(placeOf(1U << bit));
    for (unsigned bit = 0; bit < rankBits; ++bit)
      shifts.append(placeOf(to.blocks[bit]) ^ (from.blocks[bit] ? 0 : rankBit(bit)));
    follow(convert,
           [&](Value) { return fetch(convert.getSource(), convert.getType(), places, shifts); });
    convert.erase();
  }

  /// What the blocks whose ranks differ from this one's in `bits` hold of `own`, along a new first
  /// axis. Without `each`, that axis has only the first of them.
  Value collect(Value own, ArrayRef<unsigned> bits, bool each) {
    SmallVector<int64_t> shape(tile::shapeOf(own.getType()));
    if (!isTile(own)) {
      const unsigned here = partitionAt(own.getParentRegion(), warps).warps;
      const Layout everywhere(0, LinearMap(SmallVector<uint32_t>(LaneBits)),
                              LinearMap(SmallVector<uint32_t>(llvm::Log2_32(here))));
      own = tile::SplatOp::create(
          builder, withLayout(RankedTensorType::get(1, own.getType()), everywhere), own);
    }
    const Layout &layout = layoutOf(own);
    LinearMap places = LinearMap::identity(layout.bits()), shifts;
    for (unsigned bit : each ? bits : ArrayRef<unsigned>())
      places.append(rankBit(bit));
    for (unsigned bit = 0; bit < rankBits; ++bit)
      shifts.append(llvm::is_contained(bits, bit) ? 0 : rankBit(bit));
    shape.insert(shape.begin(), each ? 1 << bits.size() : 1);
    return fetch(own,
                 withLayout(RankedTensorType::get(shape, getElementTypeOrSelf(own)),
                            {places.bits(), layout.lanes(), layout.warps()}),
                 places, shifts);
  }

  void adaptReduction(tile::ReduceOp reduce) {
    Value source = reduce.getSources().front();
    const LinearMap blocks = shares.at(source).blocks;
    const uint32_t axis = Axes(wholeTypes.at(source).getShape()).mask(reduce.getAxis());
    SmallVector<unsigned> bits;
    for (uint32_t rest = axis & blocks.outputMask(); rest; rest &= rest - 1)
      bits.push_back(blocks.positionOf(rest & -rest));
    if (bits.empty())
      return;
    SmallVector<SmallVector<OpOperand *>> uses;
    SmallVector<Value> partials;
    for (Value result : reduce.getResults()) {
      uses.emplace_back(llvm::make_pointer_range(result.getUses()));
      partials.push_back(collect(result, bits, /*each=*/true));
    }
    auto total = cast<tile::ReduceOp>(builder.clone(*reduce));
    total.getSourcesMutable().assign(partials);
    total.setAxis(0);
    for (auto [own, result, users] : llvm::zip(reduce.getResults(), total.getResults(), uses)) {
      for (OpOperand *use : users)
        use->set(result);
      if (isTile(own))
        inherit(result, own);
    }
  }

  void leaveToFirstCopy(Operation *op, const Share &share) {
    const uint32_t copies = share.blocks.ignoredMask();
    if (!copies || ownToBlock.contains(op))
      return;
    Value isFirst = arith::CmpIOp::create(
        builder, arith::CmpIPredicate::eq,
        arith::AndIOp::create(builder, BlockRankOp::create(builder), integer(copies)), integer(0));
    const bool isSeen = !op->use_empty();
    auto branch =
        scf::IfOp::create(builder, isSeen ? TypeRange(op->getResultTypes()) : TypeRange(), isFirst,
                          /*withElseRegion=*/isSeen);
    op->moveBefore(branch.thenBlock(), branch.thenBlock()->begin());
    if (!isSeen)
      return;
    Value old = op->getResult(0);
    follow(old, [&](Value) -> Value {
      auto bits = llvm::filter_to_vector(llvm::seq(rankBits),
                                         [&](unsigned bit) { return copies >> bit & 1; });
      Value first = collect(branch.getResult(0), bits, /*each=*/false);
      if (isTile(old))
        return tile::ReshapeOp::create(builder, old.getType(), first);
      return tile::ItemOp::create(builder, old.getType(), first);
    });
    for (auto [block, value] :
         {std::pair{branch.thenBlock(), old}, {branch.elseBlock(), op->getOperand(1)}}) {
      builder.setInsertionPointToEnd(block);
      scf::YieldOp::create(builder, value);
    }
  }

  func::FuncOp kernel;
  ImplicitLocOpBuilder builder;
  unsigned warps, rankBits;
  DenseSet<Operation *> ownToBlock;
  DenseMap<Value, Share> shares;
  DenseMap<Value, RankedTensorType> wholeTypes;
};

} // namespace

void splitClusters(func::FuncOp kernel, Context &context) {
  if (clusterBlocksOf(kernel) > 1)
    Splitter(kernel, context.options.numWarps).run();
}

} // namespace despina::gpu
