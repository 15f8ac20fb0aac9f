#include "tile/analysis/AddressSources.h"

#include "tile/analysis/Incoming.h"
#include "tile/analysis/Values.h"

using namespace mlir;

namespace despina::tile {

static bool mayHoldAddresses(Value value) {
  return holdsPointers(value) || getElementTypeOrSelf(value).isInteger(64);
}

/// Adds the sources of one written address. A product, or a widened integer, is only a distance.
static void trace(Value address, TargetFinder &targets, AddressSources &sources) {
  bool isFound = false;
  SetVector<Value> reached;
  reached.insert(address);
  for (size_t next = 0; next < reached.size(); ++next) {
    const Value value = reached[next];
    Operation *op = value.getDefiningOp();
    if (const std::optional<unsigned> number = parameterNumber(value)) {
      isFound = true;
      if (!holdsPointers(value))
        sources.parameters.insert(*number);
    } else if (!op || op->getNumRegions() != 0) {
      reached.insert_range(incomingValues(value));
      sources.areComplete &= !isa_and_nonnull<ReduceOp, ScanOp>(op);
    } else if (isa<LoadOp, ReadOp>(op)) {
      isFound = true;
      const bool isNew = sources.loads.insert(op).second;
      if (targets.of(op->getOperand(0)).unknown) {
        sources.areComplete = false;
        sources.innerTables += isNew;
        reached.insert(op->getOperand(0));
      }
    } else if (!isMemoryEffectFree(op) || isa<InlineAsmOp, arith::XOrIOp>(op)) {
      sources.areComplete = false;
    } else if (auto offset = dyn_cast<OffsetOp>(op)) {
      reached.insert(offset.getBase());
    } else if (!isa<arith::MulIOp, arith::ShLIOp>(op)) {
      reached.insert_range(llvm::make_filter_range(op->getOperands(), mayHoldAddresses));
    }
  }
  sources.areComplete &= isFound;
}

AddressSources addressSourcesOf(func::FuncOp kernel, TargetFinder &targets) {
  AddressSources sources;
  kernel.walk([&](Operation *op) {
    if (op->getNumRegions() != 0 || !effectsOf(op, targets).writes.unknown)
      return;
    const size_t count = isa<InlineAsmOp>(op) ? op->getNumOperands() : 1;
    for (const Value operand : op->getOperands().take_front(count))
      if (mayHoldAddresses(operand))
        trace(operand, targets, sources);
  });
  // A table that the kernel writes may come to hold other addresses than it does at the launch.
  const Targets written = effectsOf(kernel, targets).writes;
  for (Operation *load : sources.loads)
    for (const unsigned table : targets.of(load->getOperand(0)).parameters)
      sources.areComplete &= !written.parameters.contains(table);
  return sources;
}

} // namespace despina::tile
