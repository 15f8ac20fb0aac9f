#include "cpu/lower/Trimming.h"

#include "cpu/Compile.h"
#include "cpu/lower/Recomputation.h"
#include "tile/analysis/Values.h"

#include <llvm/ADT/StringExtras.h>

using namespace mlir;

namespace despina::cpu::lower {

namespace {

/// Extents stay powers of two, or multiples of this, so that rows are still whole vectors.
constexpr int64_t WidestVector = 16;

Element beyondViews(const Element &element) {
  return throughViews(element, [](Value) { return true; });
}

/// Lowers `limits`, one for each counter, to where `condition` is certainly false.
void limitByMask(const Element &condition, Extents &limits) {
  const auto [value, position] = beyondViews(condition);
  if (auto both = value.getDefiningOp<arith::AndIOp>()) {
    limitByMask({both.getLhs(), position}, limits);
    limitByMask({both.getRhs(), position}, limits);
  }
  using enum arith::CmpIPredicate;
  auto compare = value.getDefiningOp<arith::CmpIOp>();
  if (!compare || !llvm::is_contained({slt, sle, ult, ule}, compare.getPredicate()))
    return;
  const std::optional<int64_t> bound = tile::constantInteger(compare.getRhs());
  Element left = beyondViews({compare.getLhs(), position});
  if (auto widened = left.first.getDefiningOp<arith::ExtSIOp>())
    left = beyondViews({widened.getIn(), left.second});
  if (!bound || !llvm::isUInt<31>(*bound) || !left.first.getDefiningOp<tile::IotaOp>())
    return;
  const Index &index = left.second[0];
  if (llvm::any_of(index.steps, [](const auto &step) { return step.second < 0; }))
    return;
  const int64_t end = *bound + llvm::is_contained({sle, ule}, compare.getPredicate());
  for (auto [counter, step] : index.steps)
    limits[counter] = std::min(limits[counter], llvm::divideCeilSigned(end - index.start, step));
}

/// The leading part of a tile outside which `mask` is false.
Extents partUnder(Value mask) {
  Extents part(shapeOf(mask)), limits = countersFor(part);
  const Position whole = spanning(part);
  limitByMask({mask, whole}, limits);
  for (auto [extent, index] : llvm::zip_equal(part, whole)) {
    if (index.steps.empty())
      continue;
    const uint64_t limit = std::max<int64_t>(limits[index.steps.begin()->first], 1);
    extent = std::min<int64_t>(
        extent, std::min<uint64_t>(std::bit_ceil(limit), llvm::alignTo(limit, WidestVector)));
  }
  return part;
}

bool onlyChangesUnitAxes(Operation *op) {
  return isa<tile::ReshapeOp>(op) &&
         countersFor(shapeOf(op->getOperand(0))) == countersFor(shapeOf(op->getResult(0)));
}

/// Whether `op` can make the leading part of its results from leading parts of its operands.
bool canShrink(Operation *op) {
  if (isa<scf::ForOp, scf::IfOp>(op))
    return true;
  if (auto load = dyn_cast<tile::LoadOp>(op))
    return !load.getIsVolatile();
  return isMemoryEffectFree(op) && !isa<tile::InlineAsmOp>(op) &&
         (op->hasTrait<OpTrait::Elementwise>() || onlyChangesUnitAxes(op) ||
          isa<arith::ConstantOp, tile::IotaOp, tile::SplatOp, tile::BroadcastOp, tile::PermuteOp,
              tile::DotOp, tile::ReduceOp>(op));
}

class Demands {
public:
  explicit Demands(func::FuncOp kernel) {
    kernel.walk([&](Operation *op) {
      for (OpOperand &use : op->getOpOperands())
        if (tile::isTile(use.get()))
          uses.push_back(&use);
    });
    for (bool hasGrown = true; std::exchange(hasGrown, false);)
      for (OpOperand *use : llvm::reverse(uses))
        hasGrown |= demand(use->get(), neededBy(*use));
  }

  /// The shape that `tile` may shrink to.
  Extents of(Value tile) const {
    const Value key = representative(tile);
    if (!key)
      return Extents(shapeOf(tile));
    return parts.lookup_or(key, Extents(shapeOf(tile).size(), 1));
  }

  Extents neededBy(OpOperand &use) const;

  SmallVector<OpOperand *> uses;

private:
  /// The value whose shape `tile` shares; null if it must stay whole.
  static Value representative(Value tile) {
    if (auto carried = dyn_cast<BlockArgument>(tile)) {
      auto loop = dyn_cast<scf::ForOp>(carried.getOwner()->getParentOp());
      return loop ? loop.getTiedLoopResult(carried) : Value();
    }
    Operation *op = tile.getDefiningOp();
    return !canShrink(op) ? Value() : isa<tile::ReduceOp>(op) ? op->getResult(0) : tile;
  }

  bool demand(Value tile, const Extents &needed) {
    Extents part = of(tile);
    bool grows = false;
    for (auto [extent, least] : llvm::zip_equal(part, needed)) {
      grows |= least > extent;
      extent = std::max(extent, least);
    }
    if (grows)
      parts[representative(tile)] = part;
    return grows;
  }

  DenseMap<Value, Extents> parts;
};

Extents Demands::neededBy(OpOperand &use) const {
  Operation *op = use.getOwner();
  const unsigned number = use.getOperandNumber();
  Extents needed(shapeOf(use.get()));
  if (isa<tile::StoreOp, tile::AtomicOp>(op))
    return Access(op).mask && op->use_empty() ? partUnder(Access(op).mask) : needed;
  if (isa<scf::YieldOp>(op) && isa<scf::ForOp, scf::IfOp>(op->getParentOp()))
    return of(op->getParentOp()->getResult(number));
  if (auto loop = dyn_cast<scf::ForOp>(op))
    return of(loop.getTiedLoopResult(&use));
  if (!canShrink(op) || !tile::isTile(op->getResult(0)))
    return needed;

  Extents result = of(op->getResult(0));
  if (auto reduce = dyn_cast<tile::ReduceOp>(op)) {
    result.insert(result.begin() + reduce.getAxis(), needed[reduce.getAxis()]);
  } else if (isa<tile::DotOp>(op) && number < 2) {
    const size_t depthAxis = needed.size() - 1 - number;
    result[depthAxis] = needed[depthAxis];
  } else if (isView(op)) {
    // Each axis of the source that is not a unit one follows one counter.
    const Position whole = spanning(shapeOf(op->getResult(0)));
    const Position source = throughView({op->getResult(0), whole}).second;
    for (auto [extent, index] : llvm::zip_equal(needed, source))
      if (extent != 1)
        extent = result[llvm::find(whole, index) - whole.begin()];
    return needed;
  }
  return result;
}

void reshape(Value tile, ArrayRef<int64_t> shape) {
  const auto type = cast<RankedTensorType>(tile.getType()).clone(shape);
  tile.setType(type);
  if (auto constant = tile.getDefiningOp<arith::ConstantOp>())
    constant.setValueAttr(cast<SplatElementsAttr>(constant.getValue()).resizeSplat(type));
}

std::string spelled(ArrayRef<int64_t> shape) {
  return llvm::join(llvm::map_range(shape, [](int64_t extent) { return std::to_string(extent); }),
                    "x");
}

} // namespace

void trim(func::FuncOp kernel, std::vector<Remark> &remarks) {
  const Demands demands(kernel);
  const size_t before = remarks.size();
  kernel.walk([&](tile::DotOp dot) {
    if (const Extents part = demands.of(dot); ArrayRef(part) != shapeOf(dot))
      remarks.push_back(
          Remark::doing(tile::sourceStack(dot.getLoc()), fastpath::Trimming, "trimmed",
                        "only " + spelled(part) + " of the dot's " + spelled(shapeOf(dot)) +
                            " elements can be stored, so it "
                            "computes no others"));
  });
  if (remarks.size() == before)
    return;

  // All is read off the old shapes before any changes.
  const auto needs =
      llvm::map_to_vector(demands.uses, [&](OpOperand *use) { return demands.neededBy(*use); });
  SmallVector<std::pair<Value, Extents>> shapes;
  auto note = [&](ValueRange values) {
    for (Value value : llvm::make_filter_range(values, tile::isTile))
      shapes.emplace_back(value, demands.of(value));
  };
  kernel.walk([&](Operation *op) {
    if (isa<tile::AtomicOp>(op) && op->use_empty() && tile::isTile(op->getResult(0)))
      shapes.emplace_back(op->getResult(0), demands.neededBy(op->getOpOperand(0)));
    else
      note(op->getResults());
    if (auto loop = dyn_cast<scf::ForOp>(op))
      note(loop.getRegionIterArgs());
  });

  for (const auto &[tile, shape] : shapes)
    reshape(tile, shape);
  for (auto [use, needed] : llvm::zip_equal(demands.uses, needs)) {
    if (ArrayRef(needed) == shapeOf(use->get()))
      continue;
    ImplicitLocOpBuilder builder(use->getOwner()->getLoc(), use->getOwner());
    use->set(
        tile::SliceOp::create(builder, cast<RankedTensorType>(use->get().getType()).clone(needed),
                              use->get(), Extents(needed.size(), 0), Extents(needed.size(), 1)));
  }
}

} // namespace despina::cpu::lower
