#include "cpu/dot/Dot.h"

#include "cpu/dot/Multiplier.h"
#include "cpu/dot/Plan.h"
#include "cpu/emit/Loops.h"
#include "cpu/math/Conversions.h"
#include "cpu/math/Lanes.h"
#include "support/Error.h"

using namespace llvm;

namespace despina::cpu {

namespace {

/// A deep product is cut into slabs along K. A deeper slab loads and stores the result less often,
/// but its packed `b` must stay in the second cache, beside the result and the next slab. Both
/// limits are estimates from that.
constexpr int64_t MostSlabBytes = 64 << 10;
constexpr int64_t MostSlabWords = 128;

DotShape slabOf(const Target &target, const DotShape &shape) {
  const DotPlan plan(target, shape);
  const int64_t words = std::min(MostSlabWords, MostSlabBytes / (shape.n * plan.wordBytes));
  DotShape slab = shape;
  // An `f16` result is rounded after each step.
  if (shape.mayBeDeep && plan.sum == shape.result)
    slab.k *= std::max<int64_t>(1, words / plan.words);
  return slab;
}

SmallVector<Value **> fieldsOf(DotOperands &operands) {
  SmallVector<Value **> fields = {&operands.scratch, &operands.depth, &operands.rows,
                                  &operands.columns};
  for (Matrix *matrix : {&operands.a, &operands.b, &operands.addend, &operands.result})
    fields.append({&matrix->base, &matrix->lineStride, &matrix->batchStride, &matrix->next});
  return fields;
}

/// Calls a function that `define` fills, which all equal products share. Its name spells all that
/// it depends on, and what is not constant becomes a parameter.
void callShared(IRBuilder<> &builder, StringRef kind, const DotShape &shape, DotOperands operands,
                function_ref<void(const DotOperands &)> define) {
  std::string name;
  raw_string_ostream out(name);
  out << kind << "." << shape.batch << "x" << shape.m << "x" << shape.n << "x" << shape.k << "."
      << shape.a << (shape.aIsTransposed ? "T." : ".") << shape.b
      << (shape.bIsTransposed ? "T." : ".") << shape.result;
  SmallVector<Value **> variables;
  for (Value **field : fieldsOf(operands)) {
    if (const auto *constant = dyn_cast_or_null<ConstantInt>(*field)) {
      out << "." << constant->getZExtValue();
    } else if (*field) {
      out << ".v";
      variables.push_back(field);
    } else {
      out << "._";
    }
  }
  callHelper(builder, name, builder.getVoidTy(),
             map_to_vector(variables, [](Value **field) { return *field; }),
             [&](ArrayRef<Value *> parameters) {
               for (auto [field, parameter] : zip_equal(variables, parameters))
                 *field = parameter;
               define(operands);
               return nullptr;
             });
}

void callProduct(IRBuilder<> &builder, const Target &target, const DotShape &shape,
                 DotOperands operands) {
  operands.depth = nullptr;
  callShared(builder, "dot", shape, operands,
             [&](const DotOperands &own) { emitProduct(builder, target, shape, own); });
}

/// Adds the steps of `step.k` that fit from `start` to the operands' depth. Returns where they end.
Lanes emitSteps(const Target &target, const DotShape &step, const DotOperands &operands,
                Lanes start) {
  IRBuilder<> &builder = *start.builder;
  BasicBlock *before = builder.GetInsertBlock();
  auto newBlock = [&](const char *name) {
    return BasicBlock::Create(builder.getContext(), name, before->getParent());
  };
  BasicBlock *head = newBlock("steps"), *body = newBlock("step"), *done = newBlock("done");
  builder.CreateBr(head);
  builder.SetInsertPoint(head);
  PHINode *position = builder.CreatePHI(start.type(), 2);
  const Lanes k = start.with(position), end = k + step.k, depth = start.with(operands.depth);
  position->addIncoming(start.value, before);
  position->addIncoming(end.value, body);
  builder.CreateCondBr((end > depth).value, done, body);

  builder.SetInsertPoint(body);
  auto advance = [&](Matrix &matrix, mlir::Type type, bool linesRunAlongK) {
    auto at = [&, base = matrix.base](Lanes offset) {
      return builder.CreateGEP(
          storageType(builder.getContext(), type), base,
          (linesRunAlongK ? offset : offset * k.with(matrix.lineStride)).value);
    };
    matrix.base = at(k);
    matrix.next =
        builder.CreateSelect((end < depth).value, at(end), matrix.next ? matrix.next : matrix.base);
  };
  DotOperands part = operands;
  advance(part.a, step.a, !step.aIsTransposed);
  advance(part.b, step.b, step.bIsTransposed);
  part.addend = part.result;
  callProduct(builder, target, step, part);
  builder.CreateBr(head);
  builder.SetInsertPoint(done);
  return k;
}

void callDeepProduct(IRBuilder<> &builder, const Target &target, const DotShape &shape,
                     const DotOperands &given) {
  const bool isInPlace = given.addend.base == given.result.base;
  auto define = [&](const DotOperands &operands) {
    if (!isInPlace)
      callProduct(builder, target, shape, operands);
    Lanes k(builder, builder.getInt64(isInPlace ? 0 : shape.k));
    if (const DotShape slab = slabOf(target, shape); slab.k > shape.k)
      k = emitSteps(target, slab, operands, k);
    emitSteps(target, shape, operands, k);
  };
  callShared(builder, isInPlace ? "deepen" : "deep", shape, given, define);
}

void completeBatchStrides(IRBuilder<> &builder, const DotShape &shape, DotOperands &operands) {
  auto complete = [&](Matrix &matrix, int64_t lines) {
    if (!matrix.base)
      matrix = {};
    else if (shape.batch == 1)
      matrix.batchStride = builder.getInt64(0);
    else if (!matrix.batchStride)
      matrix.batchStride = builder.CreateMul(matrix.lineStride, builder.getInt64(lines));
  };
  complete(operands.a, shape.aIsTransposed ? shape.k : shape.m);
  complete(operands.b, shape.bIsTransposed ? shape.n : shape.k);
  complete(operands.addend, shape.m);
  complete(operands.result, shape.m);
}

} // namespace

uint64_t dotScratchBytes(const Target &target, const DotShape &shape) {
  const DotPlan plan(target, slabOf(target, shape));
  return std::max(plan.scratchBytes(), plan.mayFlush() ? plan.exact(target).scratchBytes() : 0);
}

void emitDot(IRBuilder<> &builder, const Target &target, const DotShape &shape,
             const DotOperands &given) {
  require(shape.mayBeDeep || !given.depth, "a deep product has asked for its scratch");
  const ExactArithmetic exact(builder);
  DotOperands operands = given;
  completeBatchStrides(builder, shape, operands);
  if (operands.depth)
    callDeepProduct(builder, target, shape, operands);
  else
    callProduct(builder, target, shape, operands);
}

} // namespace despina::cpu
