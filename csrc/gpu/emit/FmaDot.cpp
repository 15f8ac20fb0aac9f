// A dot by scalar multiply-adds. Each thread reads the rows and columns that its results need from
// shared memory, a few steps of K at a time, in a real loop: code size does not grow with K.
#include "gpu/emit/Dots.h"
#include "gpu/emit/SharedTile.h"
#include "gpu/layout/Fragments.h"

#include <numeric>

namespace despina::gpu {
namespace {

/// Four 32-bit steps fill a vector.
constexpr uint32_t StepsAtOnce = 4;

/// A few steps of K of one operand, in registers and widened to the accumulator's type.
class Strip {
public:
  Strip(Emitter &emitter, FmaDotOp dot, Side side, llvm::Value *firstStep, uint32_t steps)
      : axes(stripShape(dot, side, steps)), kAxis(kAxisOf(axes, side)),
        start(operandStart(side, axesOf(dot), axes)),
        layout(axes.bits(), layoutOf(dot).lanes().then(start), layoutOf(dot).warps().then(start)) {
    mlir::Value shared = dot->getOperand(unsigned(side));
    Axes whole = axesOf(shared);
    LinearMap elements;
    for (unsigned axis = axes.rank(); axis-- > 0;)
      for (unsigned bit = 0; bit < axes.bits(axis); ++bit)
        elements.append(whole.at(axis, 1U << bit));
    llvm::IRBuilder<> &ir = emitter.ir;
    values = SharedTile(emitter, shared)
                 .part(elements, ir.CreateShl(firstStep, whole.shift(kAxis)))
                 .load(layout);
    llvm::Type *wide = emitter.typeOf(dot.getType());
    for (llvm::Value *&value : values)
      value = wide->isIntegerTy() ? ir.CreateSExt(value, wide) : ir.CreateFPExt(value, wide);
  }

  llvm::Value *at(uint32_t resultElement, uint32_t step) const {
    return values[layout.registerOf(start(resultElement) | axes.at(kAxis, step))];
  }

private:
  static unsigned kAxisOf(const Axes &axes, Side side) {
    return axes.rank() - (side == Side::Left ? 1 : 2);
  }

  static llvm::SmallVector<int64_t> stripShape(FmaDotOp dot, Side side, uint32_t steps) {
    llvm::SmallVector<int64_t> shape(tileTypeOf(dot->getOperand(unsigned(side))).getShape());
    shape[kAxisOf(Axes(shape), side)] = steps;
    return shape;
  }

  Axes axes;
  unsigned kAxis;
  LinearMap start;
  Layout layout;
  Registers values;
};

} // namespace

void emitFmaDot(Emitter &emitter, FmaDotOp op) {
  llvm::IRBuilder<> &ir = emitter.ir;
  Axes left = axesOf(op.getA());
  uint32_t depth = left.length(left.rank() - 1), steps = std::gcd(depth, StepsAtOnce);

  llvm::BasicBlock *before = ir.GetInsertBlock();
  llvm::BasicBlock *body = emitter.newBlock("dot"), *after = emitter.newBlock("done");
  ir.CreateBr(body);
  ir.SetInsertPoint(body);
  llvm::SmallVector<llvm::PHINode *> carried;
  auto carry = [&](llvm::Value *initial) -> llvm::Value * {
    carried.push_back(ir.CreatePHI(initial->getType(), 2));
    carried.back()->addIncoming(initial, before);
    return carried.back();
  };
  Registers acc = llvm::map_to_vector<8>(emitter.get(op.getAcc()), carry);
  llvm::Value *firstStep = carry(ir.getInt32(0));

  Strip a(emitter, op, Side::Left, firstStep, steps), b(emitter, op, Side::Right, firstStep, steps);
  for (uint32_t step = 0; step < steps; ++step) {
    for (auto [index, sum] : llvm::enumerate(acc)) {
      uint32_t element = layoutOf(op).registers()(index);
      llvm::Value *x = a.at(element, step), *y = b.at(element, step);
      sum = x->getType()->isIntegerTy() ? ir.CreateAdd(sum, ir.CreateMul(x, y))
                                        : ir.CreateFMA(x, y, sum);
    }
  }

  llvm::Value *nextStep = ir.CreateAdd(firstStep, ir.getInt32(steps));
  for (auto [phi, next] : llvm::zip(carried, acc))
    phi->addIncoming(next, body);
  carried.back()->addIncoming(nextStep, body);
  ir.CreateCondBr(ir.CreateICmpULT(nextStep, ir.getInt32(depth)), body, after);
  ir.SetInsertPoint(after);
  emitter.set(op, acc);
}

} // namespace despina::gpu
