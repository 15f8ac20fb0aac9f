#include "tile/analysis/Incoming.h"

using namespace mlir;

namespace despina::tile {

static SmallVector<Value> incomingToArgument(BlockArgument argument) {
  Operation *owner = argument.getOwner()->getParentOp();
  unsigned number = argument.getArgNumber();
  if (auto loop = dyn_cast<scf::ForOp>(owner); loop && argument != loop.getInductionVar())
    return {loop.getTiedLoopInit(argument)->get(), loop.getTiedLoopYieldedValue(argument)->get()};
  if (auto loop = dyn_cast<scf::WhileOp>(owner)) {
    if (argument.getOwner() == loop.getAfterBody())
      return {loop.getConditionOp().getArgs()[number]};
    return {loop.getInits()[number], loop.getYieldOp().getOperand(number)};
  }
  return {};
}

SmallVector<Value> incomingValues(Value value) {
  auto result = dyn_cast<OpResult>(value);
  if (!result)
    return incomingToArgument(cast<BlockArgument>(value));
  unsigned number = result.getResultNumber();
  return TypeSwitch<Operation *, SmallVector<Value>>(result.getOwner())
      .Case([&](scf::ForOp loop) { return incomingToArgument(loop.getRegionIterArg(number)); })
      .Case([&](scf::WhileOp loop) { return incomingToArgument(loop.getAfterArguments()[number]); })
      .Case([&](scf::IfOp branch) -> SmallVector<Value> {
        return {branch.thenYield().getOperand(number), branch.elseYield().getOperand(number)};
      })
      .Default(SmallVector<Value>());
}

} // namespace despina::tile
