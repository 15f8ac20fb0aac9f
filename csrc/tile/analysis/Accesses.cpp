#include "tile/analysis/Accesses.h"

#include "tile/analysis/Assumptions.h"
#include "tile/analysis/Prefixes.h"
#include "tile/analysis/Values.h"

using namespace mlir;

namespace despina::tile {

static constexpr StringLiteral VectorAttr = "tile.vector";
static constexpr StringLiteral PieceAttr = "tile.piece";
static constexpr StringLiteral RunsAttr = "tile.runs";
static constexpr StringLiteral OrderAttr = "tile.order";

/// The most that one thread's instruction moves.
static constexpr int64_t widestAccessBytes = 16;

namespace {

struct Access {
  Operation *op;
  Value pointers;
  Value mask;
  /// Whether the mask may end inside a vector.
  bool mayBePartial = false;
};

} // namespace

static SmallVector<Access> tileAccesses(func::FuncOp kernel, bool partialVectors) {
  SmallVector<Access> accesses;
  kernel.walk([&](Operation *op) {
    TypeSwitch<Operation *>(op)
        .Case<LoadOp, StoreOp, AtomicOp>([&](auto access) {
          bool isPlain = isa<StoreOp>(op) || (isa<LoadOp>(op) && !cast<LoadOp>(op).getIsVolatile());
          accesses.push_back(
              {op, access.getPointers(), access.getMask(), partialVectors && isPlain});
        })
        .Case(
            [&](CompareExchangeOp access) { accesses.push_back({op, access.getPointers(), {}}); });
  });
  llvm::erase_if(accesses, [](const Access &access) { return !isTile(access.pointers); });
  return accesses;
}

static int64_t vectorAlong(unsigned axis, const Access &access, const FactAnalysis &facts) {
  Shape shape = shapeOf(access.pointers.getType());
  int64_t bytes = pointeeBytes(access.pointers);
  Facts pointers = facts.of(access.pointers);
  int64_t length = std::min({pointers.contiguity(shape, axis, bytes), widestAccessBytes / bytes,
                             shape[axis] & -shape[axis]});
  if (access.mask && length > 1)
    length = std::min(length, access.mayBePartial ? prefixRun(access.mask, axis, facts)
                                                  : facts.of(access.mask).constancy(shape, axis));
  while (length > 1 && pointers.divisibility(shape, axis, length) < length * bytes)
    length /= 2;
  return length;
}

/// How far apart neighbours along an axis are likely to be. An axis that repeats one address is
/// the worst choice to spread threads over, after one that has no neighbours at all.
static std::pair<int, float> distanceAlong(ArrayRef<Stride> strides) {
  for (const Stride &stride : strides)
    if (stride.guess != 0)
      return {0, stride.guess};
  return {strides.empty() ? 2 : 1, 0};
}

static AccessShape shapeOfAccess(const Access &access, const FactAnalysis &facts) {
  Shape shape = shapeOf(access.pointers.getType());
  AccessShape result;
  for (unsigned axis = 0; axis < shape.size(); ++axis) {
    int64_t vector = vectorAlong(axis, access, facts);
    result.vector.push_back(vector);
    result.piece.push_back(
        access.mask ? std::min(vector, facts.of(access.mask).constancy(shape, axis)) : vector);
    result.order.push_back(static_cast<int32_t>(axis));
  }
  Facts pointers = facts.of(access.pointers);
  auto rank = [&](int32_t axis) {
    return std::tuple(-result.vector[axis], distanceAlong(pointers.along(shape, axis)), -axis);
  };
  llvm::sort(result.order, [&](int32_t a, int32_t b) { return rank(a) < rank(b); });
  return result;
}

static SmallVector<AccessShape> shapesOf(ArrayRef<Access> accesses, const FactAnalysis &facts) {
  return llvm::map_to_vector(accesses,
                             [&](const Access &access) { return shapeOfAccess(access, facts); });
}

/// A thread that holds several rows of a tile then needs one predicate for each run of them.
static void markRunsOfComparisons(func::FuncOp kernel) {
  std::optional<FactAnalysis> facts;
  kernel.walk([&](arith::CmpIOp comparison) {
    if (!isTile(comparison))
      return;
    if (!facts)
      facts.emplace(kernel);
    const Shape shape = shapeOf(comparison.getType());
    const auto runs = llvm::map_to_vector(llvm::seq<unsigned>(shape.size()), [&](unsigned axis) {
      return std::min(facts->of(comparison).constancy(shape, axis), shape[axis] & -shape[axis]);
    });
    if (llvm::product_of(runs) > 1)
      comparison->setAttr(RunsAttr, DenseI64ArrayAttr::get(kernel.getContext(), runs));
  });
}

void annotateAccesses(func::FuncOp kernel, GuardBuilder &guards, bool partialVectors) {
  markRunsOfComparisons(kernel);
  SmallVector<Access> accesses = tileAccesses(kernel, partialVectors);
  SmallVector<AccessShape> shapes;
  findWithGuards(kernel, guards, [&](const FactAnalysis &facts) {
    SmallVector<AccessShape> found = shapesOf(accesses, facts);
    Findings widths;
    for (const AccessShape &shape : found)
      llvm::append_range(widths, llvm::concat<const int64_t>(shape.vector, shape.piece));
    if (shapes.empty())
      shapes = std::move(found);
    return widths;
  });
  for (auto [access, shape] : llvm::zip_equal(accesses, shapes)) {
    setAccessShape(access.op, shape);
    Operation *maker = access.mask ? access.mask.getDefiningOp() : nullptr;
    if (isa_and_nonnull<arith::CmpIOp, arith::AndIOp>(maker) &&
        llvm::max_element(shape.piece)[0] > 1 &&
        llvm::any_of(maker->getUsers(), llvm::IsaPred<arith::SelectOp>))
      maker->setAttr(RunsAttr, DenseI64ArrayAttr::get(kernel.getContext(), shape.piece));
  }
}

ArrayRef<int64_t> maskRunsOf(Operation *op) {
  auto runs = op->getAttrOfType<DenseI64ArrayAttr>(RunsAttr);
  return runs ? runs.asArrayRef() : ArrayRef<int64_t>();
}

void forgetMaskRuns(Operation *op) { op->removeAttr(RunsAttr); }

AccessShape accessShapeOf(Operation *access, unsigned rank) {
  auto vector = access->getAttrOfType<DenseI64ArrayAttr>(VectorAttr);
  auto order = access->getAttrOfType<DenseI32ArrayAttr>(OrderAttr);
  AccessShape shape;
  if (vector && order) {
    llvm::append_range(shape.vector, vector.asArrayRef());
    llvm::append_range(shape.order, order.asArrayRef());
  } else {
    shape.vector.assign(rank, 1);
    llvm::append_range(shape.order, llvm::reverse(llvm::seq(static_cast<int32_t>(rank))));
  }
  auto piece = access->getAttrOfType<DenseI64ArrayAttr>(PieceAttr);
  llvm::append_range(shape.piece, piece ? piece.asArrayRef() : ArrayRef(shape.vector));
  return shape;
}

void setAccessShape(Operation *access, const AccessShape &shape) {
  access->setAttr(VectorAttr, DenseI64ArrayAttr::get(access->getContext(), shape.vector));
  access->removeAttr(PieceAttr);
  if (shape.piece != shape.vector)
    access->setAttr(PieceAttr, DenseI64ArrayAttr::get(access->getContext(), shape.piece));
  access->setAttr(OrderAttr, DenseI32ArrayAttr::get(access->getContext(), shape.order));
}

} // namespace despina::tile
