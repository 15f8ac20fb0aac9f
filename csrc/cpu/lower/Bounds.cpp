#include "cpu/lower/Bounds.h"

#include "cpu/lower/Building.h"
#include "tile/analysis/Values.h"

using namespace mlir;

namespace despina::cpu::lower {

Bounds::Bounds(Emitter &emitter, Operation *op)
    : emitter(emitter), builder(emitter.builder), op(op),
      elementBytes(tile::pointeeBytes(Access(op).pointers)) {
  if (isa<tile::LoadOp>(op))
    return;
  tile::Targets targets = emitter.targets.of(Access(op).pointers);
  isStray = targets.unknown;
  if (!isStray)
    tensors = std::move(targets.parameters);
}

/// `addresses` are integers.
llvm::Value *Bounds::holds(unsigned tensor, llvm::Value *addresses) {
  const auto [begin, starts] = emitter.program.storage(tensor, elementBytes);
  const unsigned lanes = laneCount(addresses);
  return builder.CreateICmpULT(builder.CreateSub(addresses, spread(builder, begin, lanes)),
                               spread(builder, starts, lanes));
}

llvm::Value *Bounds::mayWrite(llvm::Value *lowest, llvm::Value *highest) {
  return emitter.program.emitMayWrite(
      lowest, builder.CreateBinaryIntrinsic(llvm::Intrinsic::uadd_sat, highest,
                                            builder.getInt64(elementBytes - 1)));
}

llvm::Value *Bounds::holdsRun(EvenAddresses run, llvm::Value *count) {
  llvm::Value *first = builder.CreatePtrToInt(run.first, builder.getInt64Ty());
  llvm::Value *gaps = builder.CreateMul(builder.CreateSub(count, builder.getInt64(1)),
                                        builder.getInt64(elementBytes));
  llvm::Value *last = builder.CreateAdd(first, builder.CreateMul(gaps, run.stride));
  llvm::Value *isInside =
      isStray ? mayWrite(builder.CreateBinaryIntrinsic(llvm::Intrinsic::umin, first, last),
                         builder.CreateBinaryIntrinsic(llvm::Intrinsic::umax, first, last))
              : builder.getFalse();
  for (const unsigned tensor : tensors)
    isInside =
        builder.CreateOr(builder.CreateAnd(holds(tensor, first), holds(tensor, last)), isInside);
  // A stride so long that the run wraps round the address space could bring its end back inside.
  auto *stride = dyn_cast<llvm::ConstantInt>(run.stride);
  if (stride && llvm::isInt<32>(stride->getSExtValue()))
    return isInside;
  llvm::Value *length =
      builder.CreateBinaryIntrinsic(llvm::Intrinsic::smul_with_overflow, gaps, run.stride);
  return builder.CreateAnd(isInside, builder.CreateNot(builder.CreateExtractValue(length, 1)));
}

void Bounds::checkStrayLanes(llvm::Value *addresses, llvm::Value *mask) {
  auto checkOne = [&](llvm::Value *address, llvm::Value *isOn) {
    emitIf(builder, isOn, [&] { check(mayWrite(address, address)); });
  };
  if (!laneCount(addresses))
    return checkOne(addresses, mask);
  llvm::Value *zeros = llvm::Constant::getNullValue(addresses->getType());
  llvm::Value *lowest =
      builder.CreateIntMinReduce(builder.CreateSelect(mask, addresses, builder.CreateNot(zeros)));
  llvm::Value *highest = builder.CreateIntMaxReduce(builder.CreateSelect(mask, addresses, zeros));
  // The lanes may be in different tensors.
  emitIf(builder, builder.CreateNot(mayWrite(lowest, highest)), [&] {
    llvm::Value *flags = builder.CreateZExt(mask, typeLike(mask, builder.getInt8Ty()));
    emitLoop(builder, builder.getInt64(laneCount(addresses)), 1, [&](llvm::Value *lane) {
      checkOne(builder.CreateExtractElement(addresses, lane),
               builder.CreateIsNotNull(builder.CreateExtractElement(flags, lane)));
    });
  });
}

void Bounds::checkLanes(llvm::Value *addresses, llvm::Value *mask) {
  if (!*this)
    return;
  addresses = builder.CreatePtrToInt(addresses, typeLike(addresses, builder.getInt64Ty()));
  if (isStray)
    return checkStrayLanes(addresses, mask);
  llvm::Value *isSafe = builder.CreateNot(mask);
  for (const unsigned tensor : tensors)
    isSafe = builder.CreateOr(holds(tensor, addresses), isSafe);
  check(laneCount(isSafe) ? builder.CreateAndReduce(isSafe) : isSafe);
}

void Bounds::check(llvm::Value *isInside) {
  auto kernel = op->getParentOfType<func::FuncOp>();
  std::string names = isStray ? "every tensor whose address it was given" : "";
  for (const unsigned tensor : tensors) {
    auto name = kernel.getArgAttrOfType<StringAttr>(tensor, tile::NameAttr);
    names += names.empty() ? "" : " or ";
    names += name ? "'" + name.str() + "'" : "parameter " + std::to_string(tensor);
  }
  emitter.program.emitAssert(
      isInside, builder.getInt64(0),
      {.message = "it would write outside the storage of " + names,
       .stack = tile::sourceStack(op->getLoc()),
       .failure = isa<tile::StoreOp>(op) ? "out-of-bounds store" : "out-of-bounds atomic"});
}

} // namespace despina::cpu::lower
