#include "tile/passes/Rewriting.h"

using namespace mlir;

namespace despina::tile {

Operation *rebuild(Operation *op, ValueRange operands, TypeRange results) {
  OperationState state(op->getLoc(), op->getName(), operands, results,
                       op->getAttrDictionary().getValue());
  for (Region &region : op->getRegions())
    state.addRegion()->takeBody(region);
  return OpBuilder(op).create(state);
}

void replace(Operation *op, ValueRange values) {
  op->replaceAllUsesWith(values);
  op->erase();
}

bool isUniform(Value tile) {
  SplatElementsAttr constant;
  return tile.getDefiningOp<SplatOp>() || matchPattern(tile, m_Constant(&constant));
}

Value scalarOf(Value tile, ImplicitLocOpBuilder &builder) {
  if (auto splat = tile.getDefiningOp<SplatOp>())
    return splat.getSource();
  auto constant = cast<SplatElementsAttr>(tile.getDefiningOp<arith::ConstantOp>().getValue());
  return arith::ConstantOp::create(builder, cast<TypedAttr>(constant.getSplatValue<Attribute>()));
}

} // namespace despina::tile
