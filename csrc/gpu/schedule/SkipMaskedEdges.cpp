// SkipMaskedEdges: do not multiply the rows and columns of an edge tile that its store leaves out.
//
//   for k: acc = wgmma(a, b, acc)                        for k: acc = wgmma(a, b, acc,
//   store(acc, mask = top + i < M & left + j < N)   ==>           rows = M - top, columns = N -
//   left)
//
// A warpgroup without rows then issues nothing, and the others take a narrower instruction.
//
// Legal when the sum reaches only that store, element for element, and the bounds are known before
// the loop.
//
// Requires: dots lowered.
#include "gpu/Passes.h"
#include "gpu/ir/Partition.h"
#include "gpu/rewrite/ProductBounds.h"
#include "tile/analysis/Values.h"

using namespace mlir;

namespace despina::gpu {
namespace {

/// Only indices for which `start + index < end` are stored. A null `start` is zero.
struct Limit {
  Value start, end;
};

/// The store to which the result of `product`'s loop goes, if nothing else sees the sum.
Operation *soleStoreOf(WgmmaOp product, scf::ForOp loop) {
  auto sum = cast<BlockArgument>(product.getAcc());
  if (!sum.hasOneUse() || !product->hasOneUse() ||
      loop.getTiedLoopYieldedValue(sum)->get() != product)
    return nullptr;
  Operation *store = nullptr;
  SetVector<Value> reached;
  reached.insert(loop.getTiedLoopResult(sum));
  for (size_t next = 0; next < reached.size(); ++next) {
    for (Operation *user : reached[next].getUsers()) {
      auto plain = dyn_cast<tile::StoreOp>(user);
      if (isa<ConvertLayoutOp>(user) || (user->hasTrait<OpTrait::Elementwise>() &&
                                         isMemoryEffectFree(user) && !isa<tile::InlineAsmOp>(user)))
        reached.insert_range(user->getResults());
      else if (!store &&
               (isa<MappedWriteOp>(user) || (plain && plain.getPointers() != reached[next] &&
                                             plain.getMask() != reached[next])))
        store = user;
      else
        return nullptr;
    }
  }
  return store;
}

/// Looks through the ops that only rearrange `tile`, and follows `axis`. Fails if that is lost.
bool seeThrough(Value &tile, unsigned &axis) {
  while (
      isa_and_nonnull<tile::BroadcastOp, tile::ReshapeOp, ConvertLayoutOp>(tile.getDefiningOp())) {
    Value source = tile.getDefiningOp()->getOperand(0);
    ArrayRef<int64_t> from = tileTypeOf(tile).getShape(), to = tileTypeOf(source).getShape();
    std::optional<unsigned> same = axis;
    if (tile.getDefiningOp<tile::ReshapeOp>())
      same = tile::sameAxis(from, axis, to);
    if (!same || to[*same] != from[axis])
      return false;
    tile = source;
    axis = *same;
  }
  return true;
}

bool countsAlong(Value tile, unsigned axis) {
  return seeThrough(tile, axis) && tile.getDefiningOp<tile::IotaOp>();
}

/// What a splat repeats; null for any other tile.
Value repeatedBy(Value tile) {
  auto splat = tile.getDefiningOp<tile::SplatOp>();
  return splat ? splat.getSource() : nullptr;
}

void collectLimits(Value mask, unsigned axis, SmallVectorImpl<Limit> &limits) {
  if (!seeThrough(mask, axis))
    return;
  if (auto both = mask.getDefiningOp<arith::AndIOp>())
    for (Value side : both->getOperands())
      collectLimits(side, axis, limits);
  auto less = mask.getDefiningOp<arith::CmpIOp>();
  Value end = less && less.getPredicate() == arith::CmpIPredicate::slt ? repeatedBy(less.getRhs())
                                                                       : nullptr;
  Value index = end ? less.getLhs() : nullptr;
  if (!index || !seeThrough(index, axis))
    return;
  if (countsAlong(index, axis))
    limits.push_back({nullptr, end});
  if (auto sum = index.getDefiningOp<arith::AddIOp>())
    for (unsigned side : {0, 1})
      if (Value start = repeatedBy(sum->getOperand(side));
          start && countsAlong(sum->getOperand(1 - side), axis))
        limits.push_back({start, end});
}

/// Whether `value` is defined before `loop`, or is arithmetic on what is. Notes those in `known`.
bool isKnownBefore(Value value, scf::ForOp loop, IRMapping &known) {
  Operation *op = value.getDefiningOp();
  Operation *place = value.getParentBlock()->findAncestorOpInBlock(*loop);
  if (place && (!op || op->isBeforeInBlock(place))) {
    known.map(value, value);
    return true;
  }
  return op && isa<arith::ArithDialect>(op->getDialect()) &&
         llvm::all_of(op->getOperands(),
                      [&](Value from) { return isKnownBefore(from, loop, known); });
}

/// How many of `length` indices lead up to the last that passes. One that wraps round may pass.
Value countWithin(ImplicitLocOpBuilder &builder, Value start, Value end, int64_t length) {
  using namespace arith;
  auto number = [&](int64_t value) { return tile::integerConstant(builder, value, 64); };
  start = start ? tile::resize(builder, start, 64) : number(0);
  Value count = MaxSIOp::create(
      builder, SubIOp::create(builder, tile::resize(builder, end, 64), start), number(0));
  Value wraps = CmpIOp::create(builder, CmpIPredicate::sgt, start, number(INT32_MAX - length));
  return tile::resize(builder, SelectOp::create(builder, wraps, number(length), count), 32);
}

Value boundAlong(unsigned axis, Operation *store, scf::ForOp loop, const Context &context) {
  ImplicitLocOpBuilder builder(store->getLoc(), loop);
  SmallVector<Limit> limits;
  Value stored;
  if (auto write = dyn_cast<MappedWriteOp>(store)) {
    stored = write.getValue();
    const LaunchStep *extent = plainExtent(write, write.getMap(), 1 - axis, context);
    if (extent &&
        (extent->op != LaunchStep::Op::Constant || extent->immediate % axesOf(stored).length(axis)))
      limits.push_back({write.getCoordinates()[1 - axis], valueOf(builder, *extent)});
  } else if (auto plain = cast<tile::StoreOp>(store); plain.getMask()) {
    stored = plain.getValue();
    collectLimits(plain.getMask(), axis, limits);
  }
  for (auto [start, end] : limits) {
    IRMapping known;
    if ((start && !isKnownBefore(start, loop, known)) || !isKnownBefore(end, loop, known))
      continue;
    start = start ? repeatArithmetic(builder, start, known) : nullptr;
    return countWithin(builder, start, repeatArithmetic(builder, end, known),
                       axesOf(stored).length(axis));
  }
  return nullptr;
}

} // namespace

void skipMaskedEdges(func::FuncOp kernel, Context &context) {
  if (!partitionsOf(kernel) || !context.allows(fastpath::MaskedEdges))
    return;
  kernel.walk([&](WgmmaOp product) {
    if (!mayBranch(product) || isTile(product.getA()) || axesOf(product).isPadded())
      return;
    auto loop = cast<scf::ForOp>(product->getParentOp());
    Operation *store = soleStoreOf(product, loop);
    bool isBounded = false;
    for (auto [axis, bound] :
         llvm::enumerate(std::array{WgmmaOp::Bound::Rows, WgmmaOp::Bound::Columns})) {
      if (Value count = store ? boundAlong(axis, store, loop, context) : nullptr) {
        product.setBound(bound, count);
        isBounded = true;
      }
    }
    if (isBounded)
      context.remark(product, fastpath::MaskedEdges, "edges-skipped",
                     "an edge tile is multiplied only as far as it is stored");
  });
}

} // namespace despina::gpu
