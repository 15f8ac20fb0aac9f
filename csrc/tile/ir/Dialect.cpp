#include "tile/ir/Tile.h"

#include <llvm/ADT/TypeSwitch.h>
#include <mlir/IR/DialectImplementation.h>

using namespace mlir;

#include "tile/ir/TileDialect.cpp.inc"
#include "tile/ir/TileEnums.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "tile/ir/TileTypes.cpp.inc"
#define GET_OP_CLASSES
#include "tile/ir/TileOps.cpp.inc"

namespace despina::tile {

void TileDialect::initialize() {
  addTypes<PointerType>();
  addOperations<
#define GET_OP_LIST
#include "tile/ir/TileOps.cpp.inc"
      >();
}

Operation *TileDialect::materializeConstant(OpBuilder &builder, Attribute value, Type type,
                                            Location loc) {
  return arith::ConstantOp::materialize(builder, value, type, loc);
}

ArrayRef<int64_t> shapeOf(Type type) {
  auto tile = dyn_cast<RankedTensorType>(type);
  return tile ? tile.getShape() : ArrayRef<int64_t>();
}

Type withElement(Type type, Type element) {
  auto tile = dyn_cast<RankedTensorType>(type);
  return tile ? RankedTensorType::get(tile.getShape(), element, tile.getEncoding()) : element;
}

Type pointersTo(Type values) {
  return withElement(values, PointerType::get(values.getContext(), getElementTypeOrSelf(values)));
}

Type maskFor(Type values) { return withElement(values, IntegerType::get(values.getContext(), 1)); }

unsigned elementBits(Type type) {
  Type element = getElementTypeOrSelf(type);
  return isa<PointerType>(element) ? 64 : element.getIntOrFloatBitWidth();
}

std::vector<SourcePosition> sourceStack(Location location) {
  if (auto line = dyn_cast<FileLineColLoc>(location))
    return {{line.getFilename().str(), line.getLine(), line.getColumn()}};
  if (auto call = dyn_cast<CallSiteLoc>(location)) {
    std::vector<SourcePosition> stack = sourceStack(call.getCallee());
    llvm::append_range(stack, sourceStack(call.getCaller()));
    return stack;
  }
  if (auto fused = dyn_cast<FusedLoc>(location); fused && !fused.getLocations().empty())
    return sourceStack(fused.getLocations().front());
  return {};
}

} // namespace despina::tile
