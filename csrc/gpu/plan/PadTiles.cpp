// PadTiles: keep padding out of the ops that combine elements.
//
// Padding holds arbitrary values (see Padding.h). We fill it only where it could be observed, which
// keeps element-wise chains free of selects, and lets a dot skip what is all padding:
//
//   sum(x : 96)                  ==>  sum(pad(x, -0.0) : 128)
//   reduce(x : 96, f)            ==>  reduce((pad(x), pad(true, false)), f where both are real)
//   dot(a : 64x40, b : 40x64)    ==>  dot(pad(a, 0) : 64x48, pad(b, 0) : 48x64)
//
// A reshape that moves padding has to go through shared memory. That is spared for an index
// tile, which is computed in its new shape, and for a tile that is ravelled only to be reduced.
//
// Requires: dots legalised; no layouts assigned.
// Ensures:  no padding reaches a real element.
#include "gpu/Passes.h"
#include "gpu/analysis/Dots.h"
#include "gpu/ir/Rearranging.h"
#include "tile/analysis/Harmless.h"
#include "tile/passes/IndexTiles.h"
#include "tile/passes/Passes.h"

using namespace mlir;

namespace despina::gpu {
namespace {

using Shape = SmallVector<int64_t, 4>;
using tile::shapeOf;

Shape paddedShape(ArrayRef<int64_t> shape) {
  return llvm::map_to_vector<4>(shape,
                                [](int64_t length) { return int64_t(llvm::PowerOf2Ceil(length)); });
}

Value pad(ImplicitLocOpBuilder &builder, Value tile, ArrayRef<int64_t> shape, TypedAttr fill = {}) {
  if (shapeOf(tile.getType()) == shape)
    return tile;
  Value scalar = fill ? arith::ConstantOp::create(builder, fill) : Value();
  return PadOp::create(builder, tileTypeOf(tile).clone(shape), tile, scalar);
}

/// The converse of `pad`.
Value trim(ImplicitLocOpBuilder &builder, Value value, Type type) {
  if (value.getType() == type)
    return value;
  size_t rank = shapeOf(type).size();
  return tile::SliceOp::create(builder, type, value, Shape(rank, 0), Shape(rank, 1));
}

Value reshape(ImplicitLocOpBuilder &builder, Value tile, ArrayRef<int64_t> shape) {
  return builder.createOrFold<tile::ReshapeOp>(tileTypeOf(tile).clone(shape), tile);
}

// Dots.

/// Pads beneath a transpose, where a copy that fills with zeros can take the padding over.
Value padWithZeros(ImplicitLocOpBuilder &builder, Value tile, unsigned axis, int64_t length) {
  Shape shape(shapeOf(tile.getType()));
  shape[axis] = length;
  auto permute = tile.getDefiningOp<tile::PermuteOp>();
  if (!permute)
    return pad(builder, tile, shape, builder.getZeroAttr(getElementTypeOrSelf(tile)));
  Value source = padWithZeros(builder, permute.getSource(), permute.getOrder()[axis], length);
  return tile::PermuteOp::create(builder, tileTypeOf(tile).clone(shape), source,
                                 permute.getOrder());
}

/// Tensor cores take K in whole steps. Both operands need zeros, since zero times NaN is NaN.
bool padDot(tile::DotOp dot, const Context &context) {
  unsigned last = dot.getType().getRank() - 1;
  int64_t depth = dot.getA().getType().getDimSize(last);
  auto whole =
      int64_t(llvm::alignTo(depth, FragmentBytes / tile::elementBytes(dot.getA().getType())));
  if (whole == depth || chooseInstruction(dot, context).instruction == DotInstruction::Fma)
    return false;
  ImplicitLocOpBuilder builder(dot.getLoc(), dot);
  dot.getAMutable().assign(padWithZeros(builder, dot.getA(), last, whole));
  dot.getBMutable().assign(padWithZeros(builder, dot.getB(), last - 1, whole));
  return true;
}

// Reductions and scans.

/// What leaves every value bit for bit as it is, if the combiner is one op that has such a thing.
TypedAttr identityOf(Block &combiner) {
  Operation *op = &combiner.front();
  if (combiner.getNumArguments() != 2 || op->getNumOperands() != 2 ||
      op->getNextNode() != combiner.getTerminator() ||
      !llvm::equal(combiner.getTerminator()->getOperands(), op->getResults()) ||
      !std::ranges::is_permutation(SmallVector<Value>(op->getOperands()),
                                   SmallVector<Value>(combiner.getArguments())))
    return {};
  Type type = op->getResult(0).getType();
  unsigned bits = tile::elementBits(type);
  auto real = [&](double value) { return FloatAttr::get(type, value); };
  auto whole = [&](const APInt &value) { return IntegerAttr::get(type, value); };
  using namespace arith;
  return TypeSwitch<Operation *, TypedAttr>(op)
      .Case([&](AddFOp) { return real(-0.0); })
      .Case([&](MulFOp) { return real(1); })
      .Case<MaxNumFOp, MinNumFOp>([&](auto) { return real(NAN); })
      .Case([&](MaximumFOp) { return real(-INFINITY); })
      .Case([&](MinimumFOp) { return real(INFINITY); })
      .Case<AddIOp, OrIOp, XOrIOp, MaxUIOp>([&](auto) { return whole(APInt::getZero(bits)); })
      .Case<AndIOp, MinUIOp>([&](auto) { return whole(APInt::getAllOnes(bits)); })
      .Case([&](MulIOp) { return whole(APInt(bits, 1)); })
      .Case([&](MaxSIOp) { return whole(APInt::getSignedMinValue(bits)); })
      .Case([&](MinSIOp) { return whole(APInt::getSignedMaxValue(bits)); })
      .Default(TypedAttr());
}

/// Gives each side of the combiner a flag that says whether it is real. One that is not loses.
void addFlags(Block &combiner) {
  Operation *yield = combiner.getTerminator();
  unsigned count = yield->getNumOperands();
  bool maySpeculate = tile::isHarmless(combiner);
  auto body = llvm::to_vector(llvm::make_pointer_range(combiner.without_terminator()));
  ImplicitLocOpBuilder builder(yield->getLoc(), yield);
  Value leftIsReal = combiner.insertArgument(count, builder.getI1Type(), builder.getLoc());
  Value rightIsReal = combiner.addArgument(builder.getI1Type(), builder.getLoc());

  Value bothAreReal = arith::AndIOp::create(builder, leftIsReal, rightIsReal);
  SmallVector<Value> results(yield->getOperands()), survivors;
  for (unsigned index = 0; index < count; ++index)
    survivors.push_back(arith::SelectOp::create(builder, leftIsReal, combiner.getArgument(index),
                                                combiner.getArgument(count + 1 + index)));
  if (maySpeculate) {
    for (auto [result, survivor] : llvm::zip_equal(results, survivors))
      result = arith::SelectOp::create(builder, bothAreReal, result, survivor);
  } else {
    auto branch = scf::IfOp::create(builder, yield->getOperandTypes(), bothAreReal, true);
    auto inside = ImplicitLocOpBuilder::atBlockEnd(builder.getLoc(), branch.thenBlock());
    Operation *end = scf::YieldOp::create(inside, results);
    for (Operation *op : body)
      op->moveBefore(end);
    inside.setInsertionPointToEnd(branch.elseBlock());
    scf::YieldOp::create(inside, survivors);
    results = branch.getResults();
  }
  results.push_back(arith::OrIOp::create(builder, leftIsReal, rightIsReal));
  yield->setOperands(results);
}

/// Pads the sources to `shape` with elements that the combiner will pass over.
void padSources(ImplicitLocOpBuilder &builder, SmallVectorImpl<Value> &sources, Block &combiner,
                ArrayRef<int64_t> shape) {
  auto flags = cast<ShapedType>(tile::maskFor(sources.front().getType()));
  TypedAttr identity = identityOf(combiner);
  for (Value &source : sources)
    source = pad(builder, source, shape, identity);
  if (identity)
    return;
  Value real = arith::ConstantOp::create(builder, DenseElementsAttr::get(flags, true));
  sources.push_back(pad(builder, real, shape, builder.getBoolAttr(false)));
  addFlags(combiner);
}

/// Replaces a reduction or scan by one of `sources`, which may be larger, and more.
void recombine(ImplicitLocOpBuilder &builder, Operation *op, unsigned axis, ValueRange sources) {
  auto types = llvm::map_to_vector(sources, [&](Value source) -> Type {
    Shape shape(shapeOf(source.getType()));
    if (isa<tile::ReduceOp>(op))
      shape.erase(shape.begin() + axis);
    return shape.empty() ? getElementTypeOrSelf(source) : tileTypeOf(source).clone(shape);
  });
  Operation *padded = tile::rebuild(op, sources, types);
  SmallVector<Value> results;
  for (auto [result, type] : llvm::zip(padded->getResults(), op->getResultTypes()))
    results.push_back(trim(builder, result, type));
  tile::replace(op, results);
}

/// A reduction of all elements need not squeeze out the padding between them, as ravelling would.
bool padFullReduction(tile::ReduceOp reduce) {
  auto isRavelled = [](Value source) { return renumbers(source.getDefiningOp()); };
  SmallVector<Value> sources(reduce.getSources());
  Value *ravelled = llvm::find_if(sources, isRavelled);
  if (ravelled == sources.end() || isTile(reduce->getResult(0)))
    return false;
  ArrayRef<int64_t> shape = shapeOf(ravelled->getDefiningOp()->getOperand(0).getType());
  if (!Axes(shape).isPadded())
    return false;
  ImplicitLocOpBuilder builder(reduce.getLoc(), reduce);
  for (Value &source : sources)
    source = reshape(builder, source, shape);
  padSources(builder, sources, reduce.getCombiner().front(), paddedShape(shape));
  for (Value &source : sources)
    source = reshape(builder, source, tileTypeOf(source).getNumElements());
  recombine(builder, reduce, 0, sources);
  return true;
}

/// `paddingComesLast` if nothing real is combined after it, as in a forward scan.
template <typename CombiningOp>
bool padCombining(CombiningOp op, bool paddingComesLast) {
  SmallVector<Value> sources(op.getSources());
  Block &combiner = op.getCombiner().front();
  ArrayRef<int64_t> shape = shapeOf(sources.front().getType());
  Shape padded(shape);
  if (!tile::isHarmless(combiner))
    padded = paddedShape(shape);
  else if (!paddingComesLast)
    padded[op.getAxis()] = paddedShape(shape)[op.getAxis()];
  if (ArrayRef(padded) == shape)
    return false;
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  padSources(builder, sources, combiner, padded);
  recombine(builder, op, op.getAxis(), sources);
  return true;
}

/// Padding at a scan's end would be given prefixes, which an assertion or a print could observe.
/// Mirrored, the scan meets its padding first.
void putPaddingFirst(tile::ScanOp scan) {
  Axes axes = axesOf(scan->getResult(0));
  if (scan.getReverse() || !axes.isPadded(scan.getAxis()) || isMemoryEffectFree(scan))
    return;
  Shape starts(axes.rank(), 0), steps(axes.rank(), 1);
  starts[scan.getAxis()] = axes.length(scan.getAxis()) - 1;
  steps[scan.getAxis()] = -1;
  ImplicitLocOpBuilder builder(scan.getLoc(), scan);
  auto mirror = [&](Value tile) {
    return tile::SliceOp::create(builder, tile.getType(), tile, starts, steps);
  };
  for (OpOperand &source : scan->getOpOperands())
    source.set(mirror(source.get()));
  scan.setReverse(true);
  builder.setInsertionPointAfter(scan);
  for (Value result : scan.getResults()) {
    tile::SliceOp mirrored = mirror(result);
    result.replaceAllUsesExcept(mirrored, mirrored);
  }
}

} // namespace

void padTiles(func::FuncOp kernel, Context &context) {
  kernel.walk(putPaddingFirst);
  bool changed = false;
  kernel.walk([&](Operation *op) {
    if (auto dot = dyn_cast<tile::DotOp>(op))
      changed |= padDot(dot, context);
    else if (auto reduce = dyn_cast<tile::ReduceOp>(op))
      changed |= padFullReduction(reduce) || padCombining(reduce, false);
    else if (auto scan = dyn_cast<tile::ScanOp>(op))
      changed |= padCombining(scan, !scan.getReverse());
  });
  kernel.walk([&](tile::ReshapeOp op) {
    ImplicitLocOpBuilder builder(op.getLoc(), op);
    if (Value recomputed = renumbers(op) ? tile::recomputeIndexTile(op, builder) : Value()) {
      tile::replace(op, recomputed);
      changed = true;
    }
  });
  if (changed)
    tile::simplify(kernel);
}

} // namespace despina::gpu
