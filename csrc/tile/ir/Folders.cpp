// Local simplifications of tile ops, and their memory effects.
#include "tile/ir/Tile.h"

#include <mlir/IR/Matchers.h>

using namespace mlir;

namespace despina::tile {

OpFoldResult SplatOp::fold(FoldAdaptor adaptor) {
  if (!isa_and_nonnull<IntegerAttr, FloatAttr>(adaptor.getSource()))
    return {};
  return DenseElementsAttr::get(getType(), adaptor.getSource());
}

OpFoldResult ItemOp::fold(FoldAdaptor adaptor) {
  if (auto splat = getSource().getDefiningOp<SplatOp>())
    return splat.getSource();
  if (auto constant = dyn_cast_if_present<SplatElementsAttr>(adaptor.getSource()))
    return constant.getSplatValue<Attribute>();
  return {};
}

/// Folds a broadcast or a reshape: one that changes nothing, of a constant, or of its own kind.
template <typename RearrangeOp>
static OpFoldResult foldRearrangement(RearrangeOp op, Attribute source) {
  if (op.getSource().getType() == op.getType())
    return op.getSource();
  if (auto constant = dyn_cast_if_present<SplatElementsAttr>(source))
    return constant.resizeSplat(op.getType());
  if (auto inner = op.getSource().template getDefiningOp<RearrangeOp>()) {
    op.getSourceMutable().assign(inner.getSource());
    return op.getResult();
  }
  return {};
}

OpFoldResult BroadcastOp::fold(FoldAdaptor adaptor) {
  return foldRearrangement(*this, adaptor.getSource());
}

OpFoldResult ReshapeOp::fold(FoldAdaptor adaptor) {
  return foldRearrangement(*this, adaptor.getSource());
}

OpFoldResult PermuteOp::fold(FoldAdaptor adaptor) {
  if (llvm::is_sorted(getOrder()))
    return getSource();
  if (auto constant = dyn_cast_if_present<SplatElementsAttr>(adaptor.getSource()))
    return constant.resizeSplat(getType());
  if (auto inner = getSource().getDefiningOp<PermuteOp>()) {
    setOrder(llvm::map_to_vector(getOrder(), [&](int32_t axis) { return inner.getOrder()[axis]; }));
    getSourceMutable().assign(inner.getSource());
    return getResult();
  }
  return {};
}

OpFoldResult SliceOp::fold(FoldAdaptor adaptor) {
  if (getSource().getType() == getType() && llvm::all_of(getStarts(), std::logical_not()))
    return getSource();
  if (auto constant = dyn_cast_if_present<SplatElementsAttr>(adaptor.getSource()))
    return constant.resizeSplat(getType());
  return {};
}

OpFoldResult ConvertOp::fold(FoldAdaptor) {
  return getSource().getType() == getType() ? getSource() : OpFoldResult();
}

OpFoldResult OffsetOp::fold(FoldAdaptor adaptor) {
  return matchPattern(adaptor.getOffset(), m_Zero()) ? getBase() : OpFoldResult();
}

void LoadOp::getEffects(SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  effects.emplace_back(MemoryEffects::Read::get());
  // Counting as a write keeps a volatile load from being merged or dropped.
  if (getIsVolatile())
    effects.emplace_back(MemoryEffects::Write::get());
}

void InlineAsmOp::getEffects(SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  if (getPure())
    return;
  effects.emplace_back(MemoryEffects::Read::get());
  effects.emplace_back(MemoryEffects::Write::get());
}

} // namespace despina::tile
