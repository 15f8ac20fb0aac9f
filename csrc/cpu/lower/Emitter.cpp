#include "cpu/lower/Emitter.h"

#include "cpu/lower/Accesses.h"
#include "cpu/lower/Arithmetic.h"
#include "cpu/lower/Lanes.h"
#include "cpu/lower/Products.h"
#include "cpu/lower/Steps.h"
#include "cpu/math/Conversions.h"
#include "tile/analysis/Polling.h"
#include "tile/analysis/Values.h"

#include <llvm/Support/SaveAndRestore.h>

using namespace mlir;

namespace despina::cpu::lower {

llvm::Value *Emitter::scalar(Value value) const {
  llvm::Value *bits = scalars.lookup(value);
  require(bits, "a scalar is computed before it is read");
  return bits;
}

Buffer Emitter::bufferOf(Value tile) const {
  return plan.viewOf(tile, [&](Value held) {
    for (const auto &[original, copy] : transposed)
      if (original == held)
        return copy;
    auto found = plan.scratch.buffers.find(held);
    require(found != plan.scratch.buffers.end(), "a tile that is read later is held");
    return found->second;
  });
}

llvm::Value *Emitter::scratchAt(int64_t offset) {
  return builder.CreateConstGEP1_64(builder.getInt8Ty(), program.scratch(), offset);
}

llvm::Type *Emitter::registerType(Value value) const {
  return storageType(builder.getContext(), getElementTypeOrSelf(value));
}

llvm::Type *Emitter::memoryType(Value value) const {
  return getElementTypeOrSelf(value).isInteger(1) ? builder.getInt8Ty() : registerType(value);
}

llvm::Type *Emitter::pointeeType(Value pointers) const {
  auto pointer = cast<tile::PointerType>(getElementTypeOrSelf(pointers));
  return storageType(builder.getContext(), pointer.getPointee());
}

void Emitter::remark(Operation *op, std::string_view fastPath, std::string_view id,
                     const std::string &message) {
  if (remarked.emplace(op, fastPath).second)
    remarks.push_back(Remark::doing(tile::sourceStack(op->getLoc()), fastPath, id, message));
}

void Emitter::decline(Operation *op, std::string_view fastPath, const std::string &outcome,
                      const Reason &why) {
  if (remarked.emplace(op, fastPath).second)
    remarks.push_back(Remark::declining(tile::sourceStack(op->getLoc()), fastPath, outcome, why));
}

void Emitter::emitKernel(func::FuncOp kernel) {
  const LineNumbers numbers(builder, kernel);
  const llvm::SaveAndRestore whileEmitting(lines, &numbers);
  for (BlockArgument parameter : kernel.getArguments())
    if (!parameter.use_empty())
      bind(parameter, program.parameter(parameter.getArgNumber(), registerType(parameter)));
  emitBlock(kernel.front());
}

static bool isVolatileLoad(Operation *op) {
  auto load = dyn_cast<tile::LoadOp>(op);
  return load && load.getIsVolatile();
}

void Emitter::emitBlock(Block &block) {
  for (const Step &step : plan.schedule.stepsOf(block)) {
    emitStep(step);
    // Kernels wait for a flag with a volatile load, and then read what it announces. Arm would be
    // free to read that first.
    if (llvm::any_of(step.ops, isVolatileLoad))
      builder.CreateFence(llvm::AtomicOrdering::Acquire);
    tile::Polling polling = tile::Polling::None;
    for (Operation *op : step.ops)
      polling = std::max(polling, tile::pollingOf(op));
    if (polling != tile::Polling::None)
      program.emitWait(polling == tile::Polling::Retrying ? Waiting::Retrying : Waiting::Perhaps);
  }
}

void Emitter::emitStep(const Step &step) {
  for (Operation *op : step.scalars)
    emitScalar(op);
  lines->enter(step.ops.front());
  if (!step.isNest())
    return emitAlone(step);
  auto copies = plan.scratch.transposed.lookup(&step);
  for (const auto &[tile, copy] : copies)
    emitCopy(*this, tile, bufferOf(tile), copy);
  transposed = copies;
  emitNest(*this, step);
  transposed.clear();
}

void Emitter::emitScalar(Operation *op) {
  lines->enter(op);
  auto operands = llvm::map_to_vector(op->getOperands(), [&](Value v) { return scalar(v); });
  bind(op->getResult(0), emitArithmetic(*this, op, operands));
}

void Emitter::emitAlone(const Step &step) {
  Operation *op = step.ops[0];
  for (auto [from, to] : movesOf(op))
    if (tile::isTile(to))
      emitCopy(*this, from, bufferOf(from), bufferOf(to));

  TypeSwitch<Operation *>(op)
      .Case<func::ReturnOp, scf::YieldOp, scf::ConditionOp, tile::YieldOp>([](auto) {})
      .Case<scf::ForOp, scf::WhileOp, scf::IfOp>([&](auto flow) { emitControlFlow(*this, flow); })
      .Case([&](tile::ProgramIdOp id) { bind(id, program.programId(id.getAxis())); })
      .Case([&](tile::NumProgramsOp count) { bind(count, program.numPrograms(count.getAxis())); })
      .Case([&](tile::ItemOp item) { bind(item, Lanes(*this, {}).of(item.getSource())); })
      .Case([&](tile::ReshapeOp reshape) {
        Value source = reshape.getSource();
        ArrayRef<int64_t> shape = shapeOf(source);
        emitCopy(*this, source, bufferOf(source),
                 {bufferOf(reshape).offset, stridesWithInner(shape, shape.size() - 1)});
      })
      .Case<tile::LoadOp, tile::StoreOp, tile::AtomicOp, tile::CompareExchangeOp>(
          [&](auto) { emitScalarAccess(*this, op); })
      // A program is one thread, but other programs may rely on the order of its accesses.
      .Case([&](tile::BarrierOp) { builder.CreateFence(llvm::AtomicOrdering::AcquireRelease); })
      .Case([&](tile::DotOp) { emitProduct(*this, step); })
      .Case<tile::ReduceOp, tile::ScanOp>([&](auto) { emitSerialCombining(*this, op); })
      .Case([&](tile::HistogramOp histogram) { emitHistogram(*this, histogram); })
      .Case([&](tile::AssertOp check) { emitAssert(*this, check); })
      .Case([&](tile::PrintOp print) { emitPrint(*this, print); })
      .Default([](Operation *other) {
        throw CompilerBug("no host lowering for " + other->getName().getStringRef().str());
      });
}

} // namespace despina::cpu::lower
