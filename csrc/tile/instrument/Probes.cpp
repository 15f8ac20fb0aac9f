#include "tile/instrument/Probes.h"

#include "tile/analysis/Values.h"

using namespace mlir;

namespace despina::tile {

Value addParameter(func::FuncOp kernel, Type type) {
  require(succeeded(kernel.insertArgument(kernel.getNumArguments(), type, {}, kernel.getLoc())),
          "a kernel can take another parameter");
  return kernel.getArguments().back();
}

Value addWords(func::FuncOp kernel) {
  return addParameter(kernel, pointersTo(IntegerType::get(kernel.getContext(), 64)));
}

Value spreadLike(ImplicitLocOpBuilder &builder, Value model, Value scalar) {
  if (!isTile(model))
    return scalar;
  return SplatOp::create(builder, withElement(model.getType(), scalar.getType()), scalar);
}

void record(ImplicitLocOpBuilder &builder, Value words, size_t index, AtomicKind kind, Value values,
            Value mask) {
  Value word = OffsetOp::create(builder, words, integerConstant(builder, index, 32));
  AtomicOp::create(builder, values.getType(), spreadLike(builder, values, word), values, mask, kind,
                   Ordering::Relaxed, Scope::GPU);
}

SmallVector<Operation *> accessesOf(func::FuncOp kernel) {
  SmallVector<Operation *> accesses;
  kernel.walk([&](Operation *op) {
    if (isa<LoadOp, StoreOp, AtomicOp, CompareExchangeOp>(op))
      accesses.push_back(op);
  });
  return accesses;
}

} // namespace despina::tile
