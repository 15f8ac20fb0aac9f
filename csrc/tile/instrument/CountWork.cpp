// CountWork: have a kernel count its flops and bytes, which loops and branches decide at run time.
#include "tile/analysis/Effects.h"
#include "tile/analysis/Values.h"
#include "tile/instrument/Instrument.h"
#include "tile/instrument/Probes.h"
#include "tile/passes/Passes.h"

using namespace mlir;

namespace despina::tile {

static int64_t elementsOf(Value value) {
  return ShapedType::getNumElements(shapeOf(value.getType()));
}

void countWork(Module &module) {
  func::FuncOp kernel = module.kernel();
  expandBoxes(kernel);
  simplify(kernel);
  const SmallVector<Operation *> accesses = accessesOf(kernel);
  Value counters = addWords(kernel);
  auto count = [&](Operation *op, size_t counter, int64_t amount) {
    ImplicitLocOpBuilder builder(op->getLoc(), op);
    record(builder, counters, counter, AtomicKind::Add, integerConstant(builder, amount, 64), {});
  };

  TargetFinder finder;
  for (Operation *access : accesses) {
    Value pointers = access->getOperand(0);
    for (const unsigned parameter : finder.of(pointers).parameters)
      count(access, DotCounters + 2 * parameter + !isa<LoadOp>(access),
            elementsOf(pointers) * pointeeBytes(pointers));
  }
  kernel.walk([&](DotOp dot) {
    Type operands = dot.getA().getType();
    const bool isTf32 =
        dot.getPrecision() == Precision::TF32 && getElementTypeOrSelf(operands).isF32();
    count(dot, isTf32 ? DotCounters - 1 : llvm::Log2_32(elementBytes(operands)),
          2 * elementsOf(dot.getResult()) * shapeOf(operands).back());
  });
}

} // namespace despina::tile
