#include "tile/passes/IndexTiles.h"

#include "tile/analysis/Values.h"

using namespace mlir;

namespace despina::tile {

/// In ops, counting a shared term once for each use.
static constexpr int largestExpression = 64;

static bool fitsBudget(Value tile, int &budget) {
  Operation *op = tile.getDefiningOp();
  if (!isTile(tile) || isUniform(tile))
    return true;
  if (!op || --budget < 0)
    return false;
  bool isArithmetic = op->hasTrait<OpTrait::Elementwise>() && !isa<InlineAsmOp>(op);
  return (isArithmetic || isa<IotaOp, BroadcastOp, ReshapeOp, PermuteOp, SliceOp>(op)) &&
         llvm::all_of(op->getOperands(), [&](Value from) { return fitsBudget(from, budget); });
}

bool isIndexTile(Value tile) {
  int budget = largestExpression;
  return fitsBudget(tile, budget);
}

namespace {

/// Builds, in one shape, the elements that index tiles have at given coordinates.
class Sampler {
public:
  /// For each axis of the tile that is sampled, a tile of `i32`.
  using Coordinates = SmallVector<Value, 4>;

  Sampler(ArrayRef<int64_t> shape, ImplicitLocOpBuilder &builder)
      : indices(RankedTensorType::get(shape, builder.getI32Type())), builder(builder) {}

  Coordinates ownCoordinates() {
    Coordinates coordinates;
    for (auto [axis, extent] : llvm::enumerate(indices.getShape())) {
      SmallVector<int64_t> line(indices.getRank(), 1);
      line[axis] = extent;
      Value iota = IotaOp::create(builder, indices.clone(ArrayRef(extent)));
      coordinates.push_back(BroadcastOp::create(
          builder, indices, ReshapeOp::create(builder, indices.clone(line), iota)));
    }
    return coordinates;
  }

  Value sample(Value tile, const Coordinates &at) {
    if (!isTile(tile))
      return tile;
    Type type = withElement(indices, getElementTypeOrSelf(tile));
    if (isUniform(tile))
      return SplatOp::create(builder, type, scalarOf(tile, builder));
    Operation *op = tile.getDefiningOp();
    if (isa<IotaOp>(op))
      return at.front();
    if (isa<HintOp>(op)) // Its runs are those of the old arrangement.
      return sample(op->getOperand(0), at);
    if (!op->hasTrait<OpTrait::Elementwise>())
      return sample(op->getOperand(0), inSource(op, at));
    auto operands = llvm::map_to_vector(op->getOperands(), [&](Value x) { return sample(x, at); });
    Operation *copy = builder.clone(*op);
    copy->setOperands(operands);
    copy->getResult(0).setType(type);
    return copy->getResult(0);
  }

private:
  Coordinates inSource(Operation *op, const Coordinates &at) {
    ArrayRef<int64_t> from = shapeOf(op->getOperand(0).getType());
    Coordinates source(from.size());
    for (auto [axis, coordinate] : llvm::enumerate(source)) {
      if (from[axis] == 1)
        coordinate = constant(0);
      else if (auto slice = dyn_cast<SliceOp>(op))
        coordinate = apply<arith::AddIOp>(apply<arith::MulIOp>(at[axis], slice.getSteps()[axis]),
                                          slice.getStarts()[axis]);
      else if (auto permute = dyn_cast<PermuteOp>(op))
        coordinate = at[llvm::find(permute.getOrder(), axis) - permute.getOrder().begin()];
      else if (auto reshape = dyn_cast<ReshapeOp>(op))
        coordinate = beforeReshape(from, axis, shapeOf(reshape.getType()), at);
      else
        coordinate = at[axis];
    }
    return source;
  }

  Value beforeReshape(ArrayRef<int64_t> from, unsigned axis, ArrayRef<int64_t> to,
                      const Coordinates &at) {
    if (std::optional<unsigned> kept = sameAxis(from, axis, to))
      return at[*kept];
    Value position = constant(0);
    for (auto [index, coordinate] : llvm::enumerate(at))
      position = builder.createOrFold<arith::AddIOp>(
          position, apply<arith::MulIOp>(coordinate, llvm::product_of(to.drop_front(index + 1))));
    position = apply<arith::DivUIOp>(position, llvm::product_of(from.drop_front(axis + 1)));
    bool isOutermost = llvm::product_of(from.take_front(axis)) == 1;
    return isOutermost ? position : apply<arith::RemUIOp>(position, from[axis]);
  }

  Value constant(int64_t number) {
    return builder.createOrFold<SplatOp>(indices, integerConstant(builder, number, 32));
  }

  template <typename BinaryOp>
  Value apply(Value tile, int64_t number) {
    return builder.createOrFold<BinaryOp>(tile, constant(number));
  }

  RankedTensorType indices;
  ImplicitLocOpBuilder &builder;
};

} // namespace

Value recomputeIndexTile(Value rearranged, ImplicitLocOpBuilder &builder) {
  if (!isIndexTile(rearranged))
    return {};
  Sampler sampler(shapeOf(rearranged.getType()), builder);
  return sampler.sample(rearranged, sampler.ownCoordinates());
}

} // namespace despina::tile
