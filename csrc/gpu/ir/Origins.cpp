#include "gpu/ir/Origins.h"

#include "gpu/ir/Rearranging.h"

#include <mlir/IR/Matchers.h>

using namespace mlir;

namespace despina::gpu {
namespace {

/// Computes integer tiles from constants, padding included. MLIR's folders do the arithmetic.
class ConstantTiles {
public:
  /// The elements in the order of their numbers; null if they are not known.
  DenseIntElementsAttr of(Value tile) {
    if (auto found = known.find(tile); found != known.end())
      return found->second;
    DenseIntElementsAttr elements = --budget < 0 ? nullptr : compute(tile);
    return known[tile] = elements;
  }

private:
  DenseIntElementsAttr compute(Value tile) {
    Operation *op = tile.getDefiningOp();
    if (!op || !isTile(tile) || !getElementTypeOrSelf(tile).isInteger())
      return nullptr;
    uint32_t count = 1U << axesOf(tile).bits();
    auto type = RankedTensorType::get(count, getElementTypeOrSelf(tile));
    APInt constant;
    if (matchPattern(isa<tile::SplatOp>(op) ? op->getOperand(0) : tile, m_ConstantInt(&constant)))
      return DenseIntElementsAttr::get(type, constant);
    if (isa<tile::IotaOp>(op))
      return DenseIntElementsAttr::get(type, llvm::to_vector(llvm::seq(count)));
    if (isa<tile::HintOp>(op))
      return of(op->getOperand(0));
    if (isRearrangement(op))
      return rearrange(op, type);
    return isa<arith::ArithDialect>(op->getDialect()) ? fold(op, type) : nullptr;
  }

  DenseIntElementsAttr rearrange(Operation *op, RankedTensorType type) {
    DenseIntElementsAttr source = of(op->getOperand(0));
    if (!source)
      return nullptr;
    LinearMap map = sourceMap(op);
    return DenseIntElementsAttr::get(
        type, llvm::map_to_vector(llvm::seq(map.size()), [&](uint32_t element) {
          return source.getValues<APInt>()[map(element)];
        }));
  }

  /// Folds a detached copy of `op` whose operands are constants.
  DenseIntElementsAttr fold(Operation *op, RankedTensorType type) {
    Block scratch;
    auto builder = OpBuilder(op->getContext());
    builder.setInsertionPointToEnd(&scratch);
    SmallVector<Value> operands;
    for (Value operand : op->getOperands()) {
      DenseIntElementsAttr elements = of(operand);
      if (!elements)
        return nullptr;
      operands.push_back(arith::ConstantOp::create(builder, op->getLoc(), elements));
    }
    Operation *copy = builder.clone(*op);
    copy->setOperands(operands);
    copy->getResult(0).setType(type);
    SmallVector<Value> folded;
    DenseIntElementsAttr elements;
    if (succeeded(builder.tryFold(copy, folded)) && folded.size() == 1)
      matchPattern(folded.front(), m_Constant(&elements));
    return elements;
  }

  /// In ops. Longer expressions are not worth the time.
  int budget = 64;
  DenseMap<Value, DenseIntElementsAttr> known;
};

} // namespace

Origins::Origins(Operation *op)
    : op(op), from(axesOf(op->getOperand(0))), to(axesOf(op->getResult(0))),
      toIndex(LinearMap::identity(to.bits())) {
  auto gather = dyn_cast<tile::GatherOp>(op);
  if (!gather)
    return;
  Value tile = gather.getIndices();
  for (; isRearrangement(tile.getDefiningOp()); tile = tile.getDefiningOp()->getOperand(0))
    toIndex = toIndex.then(sourceMap(tile.getDefiningOp()));
  if (DenseIntElementsAttr elements = ConstantTiles().of(tile))
    llvm::append_range(indices, elements.getValues<uint32_t>());
  else
    unknownBits = from.mask(gather.getAxis());
}

uint32_t Origins::operator()(uint32_t element) const {
  auto slice = dyn_cast<tile::SliceOp>(op);
  uint32_t origin = 0;
  for (unsigned axis = 0; axis < to.rank(); ++axis) {
    uint32_t at = to.coordinate(element, axis);
    if (slice)
      at = slice.getStarts()[axis] + at * slice.getSteps()[axis];
    else if (axis == cast<tile::GatherOp>(op).getAxis())
      at = indices.empty() ? 0 : indexWithin(from, axis, indices[toIndex(element)]);
    origin |= from.at(axis, at);
  }
  return origin;
}

void Origins::forEachThread(unsigned index, function_ref<void(uint32_t, uint32_t)> visit) const {
  const Layout &layout = layoutOf(op->getResult(0));
  LinearMap threads = layout.threads();
  uint32_t first = layout.registers()(index);
  bool isPadded = to.isPadded();
  for (uint32_t thread = 0; thread < threads.size(); ++thread)
    if (uint32_t element = first | threads(thread); !isPadded || !isPadding(to, element))
      visit(thread, (*this)(element));
}

std::optional<SmallVector<Pick>> Origins::picks() const {
  const Layout &source = layoutOf(op->getOperand(0));
  LinearMap holders = source.threads();
  uint32_t lanes = source.lanes().outputMask(), warps = source.warps().outputMask();
  SmallVector<Pick> picks(layoutOf(op->getResult(0)).numRegisters());
  for (auto [index, pick] : llvm::enumerate(picks)) {
    // The bits in which an origin may differ from what its thread holds.
    uint32_t strays = 0, anyRegister = source.registerOf(unknownBits);
    llvm::BitVector wanted(source.numRegisters());
    forEachThread(index, [&](uint32_t thread, uint32_t origin) {
      strays |= unknownBits | (origin ^ holders(thread));
      wanted.set(source.registerOf(origin));
    });
    if (strays & warps)
      return std::nullopt;
    pick.crossesLanes = strays & lanes;
    for (unsigned each = 0; each < source.numRegisters(); ++each)
      if (wanted[each & ~anyRegister] && !isPadding(from, source.registers()(each)))
        pick.registers.push_back(each);
  }
  return picks;
}

} // namespace despina::gpu
