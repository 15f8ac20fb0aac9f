// The two forms of a `gpu.wgmma`'s controls.
#include "gpu/ir/Gpu.h"

#include <mlir/IR/Matchers.h>

using namespace mlir;

namespace despina::gpu {

static constexpr size_t Bounds = 3;

Value WgmmaOp::getAccumulates() { return getControls().size() == 1 ? getControls()[0] : Value(); }

Value WgmmaOp::getBound(Bound bound) {
  Value value = getControls().size() == Bounds ? getControls()[size_t(bound)] : Value();
  APInt constant;
  return value && matchPattern(value, m_ConstantInt(&constant)) && constant.isAllOnes() ? Value()
                                                                                        : value;
}

void WgmmaOp::setBound(Bound bound, Value value) {
  if (getControls().empty()) {
    OpBuilder builder(*this);
    Value unbounded = arith::ConstantIntOp::create(builder, getLoc(), -1, 32);
    getControlsMutable().assign(SmallVector<Value>(Bounds, unbounded));
  }
  getControlsMutable()[unsigned(bound)].set(value);
}

} // namespace despina::gpu
