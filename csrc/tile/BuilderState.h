// What the builder's own source files share: its state, and the way through its handles.
#pragma once

#include "tile/Builder.h"
#include "tile/ir/Tile.h"

namespace despina::tile {

struct Builder::State : mlir::OpBuilder::Listener {
  State(mlir::MLIRContext &context) : ops(&context), location(ops.getUnknownLoc()) {}

  void notifyOperationInserted(mlir::Operation *op, mlir::OpBuilder::InsertPoint) override;

  template <typename Kind, typename... Arguments>
  Kind create(Arguments &&...arguments) {
    return Kind::create(ops, location, std::forward<Arguments>(arguments)...);
  }
  mlir::Value constant(mlir::TypedAttr value);
  /// Hands `block` over to `region`, in place of whatever that held.
  void attach(Block block, mlir::Region &region);

  mlir::OpBuilder ops;
  mlir::Location location;
  mlir::func::FuncOp kernel;
  llvm::DenseMap<mlir::Attribute, mlir::Value> constants;
  llvm::SetVector<mlir::Block *> detached;
  std::vector<mlir::Operation *> journal;
};

inline mlir::Type unwrap(Builder::Type type) {
  return mlir::Type::getFromOpaquePointer(type.pointer);
}
inline mlir::Value unwrap(Builder::Value value) {
  return mlir::Value::getFromOpaquePointer(value.pointer);
}
inline mlir::Block *unwrap(Builder::Block block) {
  return static_cast<mlir::Block *>(const_cast<void *>(block.pointer));
}
inline llvm::SmallVector<mlir::Value> unwrap(const Builder::Values &values) {
  return llvm::map_to_vector(values, [](Builder::Value value) { return unwrap(value); });
}

inline Builder::Type wrap(mlir::Type type) { return {type.getAsOpaquePointer()}; }
inline Builder::Value wrap(mlir::Value value) { return {value.getAsOpaquePointer()}; }
inline Builder::Values wrapAll(mlir::ValueRange values) {
  Builder::Values handles;
  for (mlir::Value value : values)
    handles.push_back(wrap(value));
  return handles;
}

} // namespace despina::tile
