#include "cpu/lower/Recomputation.h"

#include "tile/analysis/Values.h"

#include <set>

using namespace mlir;

namespace despina::cpu::lower {

/// Limits on a formula's cost. They are estimates, which keep code size linear in the kernel's.
static constexpr unsigned MaxAddressCost = 200, MaxIndexCost = 16;

Access::Access(Operation *op) {
  TypeSwitch<Operation *>(op)
      .Case<tile::LoadOp, tile::StoreOp, tile::AtomicOp>([&](auto access) {
        pointers = access.getPointers();
        mask = access.getMask();
      })
      .Case([&](tile::CompareExchangeOp swap) { pointers = swap.getPointers(); });
}

static bool isIndexArithmetic(Operation *op) {
  auto isFloat = [](Type type) { return isa<FloatType>(getElementTypeOrSelf(type)); };
  return op->hasTrait<OpTrait::Elementwise>() && !isa<tile::LibraryCallOp>(op) &&
         op->getNumResults() == 1 && llvm::none_of(op->getOperandTypes(), isFloat) &&
         llvm::none_of(op->getResultTypes(), isFloat);
}

Recomputation::Recomputation(func::FuncOp kernel) {
  SmallVector<Operation *> ops;
  kernel.walk([&](Operation *op) { ops.push_back(op); });

  DenseSet<Value> feedsAccess;
  auto feeds = [&](Operation *op) {
    return llvm::any_of(op->getResults(), [&](Value value) { return feedsAccess.contains(value); });
  };
  for (Operation *op : llvm::reverse(ops)) {
    if (Access access(op); access.pointers)
      feedsAccess.insert_range(std::array{access.pointers, access.mask});
    else if (feeds(op) && (isView(op) || isa<tile::JoinOp>(op) || isIndexArithmetic(op)))
      feedsAccess.insert_range(op->getOperands());
  }
  for (Operation *op : ops)
    if (op->getNumResults() != 0 && tile::isTile(op->getResult(0)))
      consider(op, feeds(op));
  for (Operation *op : ops)
    insertCopies(op);
}

void Recomputation::consider(Operation *op, bool feedsAccess) {
  bool isFree = isView(op) || isa<tile::IotaOp, tile::SplatOp, arith::ConstantOp>(op);
  Formula formula{isFree ? 0U : 1U};
  for (Value operand : op->getOperands()) {
    Formula part = formulas.lookup_or(operand, Formula{0, tile::isTile(operand)});
    formula.cost += part.cost;
    formula.readsHeldTile |= part.readsHeldTile;
  }
  bool isCheap = formula.cost <= (feedsAccess ? MaxAddressCost : MaxIndexCost);
  bool isIndex = isIndexArithmetic(op) && (feedsAccess || !formula.readsHeldTile);
  if (isFree || (isCheap && (isIndex || isa<tile::JoinOp>(op))))
    for (Value result : op->getResults())
      formulas[result] = formula;
}

/// A loop that permutes what it carries would overwrite one tile while moving another.
static bool isCarriedElsewhere(OpOperand &yielded) {
  auto loop = dyn_cast<scf::ForOp>(yielded.getOwner()->getParentOp());
  return loop && isa<scf::YieldOp>(yielded.getOwner()) && tile::isTile(yielded.get()) &&
         llvm::is_contained(loop.getRegionIterArgs(), yielded.get()) &&
         loop.getRegionIterArg(yielded.getOperandNumber()) != yielded.get();
}

void Recomputation::insertCopies(Operation *op) {
  auto viewsFormula = [&](Value value) {
    return contains(viewed({value, spanning(shapeOf(value))}).first);
  };
  auto needsCopy = [&](OpOperand &use) {
    Value value = use.get();
    if (isa<tile::DotOp>(op))
      return use.getOperandNumber() < 2 ? viewsFormula(value)
                                        : contains(value) && !tile::isAllZeroBits(value);
    if (isa<tile::GatherOp>(op) || (isa<tile::ReshapeOp>(op) && !isView(op)))
      return use.getOperandNumber() == 0 && viewsFormula(value);
    return isa<scf::ForOp, scf::WhileOp, scf::YieldOp, scf::ConditionOp>(op) &&
           (contains(value) || isCarriedElsewhere(use));
  };
  ImplicitLocOpBuilder builder(op->getLoc(), op);
  for (OpOperand &use : op->getOpOperands())
    if (needsCopy(use))
      use.set(tile::HintOp::create(builder, use.get(), nullptr, nullptr, nullptr));
}

Element Recomputation::viewed(const Element &element) const {
  return throughViews(element, [&](Value value) { return contains(value); });
}

void Recomputation::forEachSource(const Element &element,
                                  function_ref<void(const Element &)> visit) const {
  std::set<Element, ElementOrder> seen;
  for (SmallVector<Element> pending = {element}; !pending.empty();) {
    Element next = viewed(pending.pop_back_val());
    if (!seen.insert(next).second)
      continue;
    if (!contains(next.first)) {
      visit(next);
      continue;
    }
    Operation *op = next.first.getDefiningOp();
    for (Value operand : op->getOperands())
      pending.emplace_back(operand, operandPosition(op, operand, next.second));
  }
}

std::optional<int64_t> Recomputation::likelyStride(const Element &element, unsigned counter) const {
  const auto [value, position] = viewed(element);
  if (llvm::all_of(position, [&](const Index &index) { return index.stepAlong(counter) == 0; }))
    return 0;
  if (!contains(value))
    return std::nullopt;
  Operation *op = value.getDefiningOp();
  if (isa<tile::IotaOp>(op))
    return position[0].stepAlong(counter);
  if (isa<tile::JoinOp>(op) && position.back().stepAlong(counter) != 0)
    return std::nullopt;

  SmallVector<uint64_t, 3> strides; // Unsigned, since they may wrap.
  for (Value operand : op->getOperands()) {
    std::optional<int64_t> stride =
        likelyStride({operand, operandPosition(op, operand, position)}, counter);
    if (!stride && !(isa<arith::SelectOp>(op) && strides.empty()))
      return std::nullopt;
    strides.push_back(stride.value_or(1));
  }
  if (llvm::all_of(strides, [](uint64_t stride) { return stride == 0; }))
    return 0;

  using Result = std::optional<int64_t>;
  Result constant = strides.size() == 2 ? tile::constantInteger(op->getOperand(1)) : std::nullopt;
  return TypeSwitch<Operation *, Result>(op)
      .Case<arith::ExtSIOp, arith::ExtUIOp, arith::TruncIOp, tile::JoinOp>(
          [&](auto) { return strides[0]; })
      .Case<arith::AddIOp, tile::OffsetOp, arith::MinSIOp, arith::MaxSIOp>(
          [&](auto) { return strides[0] + strides[1]; })
      .Case([&](arith::SubIOp) { return strides[0] - strides[1]; })
      .Case([&](arith::MulIOp) { return constant ? Result(strides[0] * *constant) : Result(); })
      .Case([&](arith::ShLIOp) {
        return constant ? Result(strides[0] << (*constant & 63)) : Result();
      })
      .Case<arith::RemSIOp, arith::RemUIOp, arith::AndIOp>(
          [&](auto) { return strides[1] == 0 ? Result(strides[0]) : Result(); })
      .Case<arith::DivSIOp, arith::DivUIOp, arith::ShRSIOp, arith::ShRUIOp>(
          [&](auto) { return strides[1] == 0 ? Result(0) : Result(); })
      .Case([&](arith::SelectOp) { return strides[1]; })
      .Default(Result());
}

} // namespace despina::cpu::lower
