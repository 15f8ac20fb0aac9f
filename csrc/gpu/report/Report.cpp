#include "gpu/report/Report.h"

#include "gpu/emit/SourceLines.h"
#include "gpu/ir/SharedUse.h"
#include "gpu/layout/Padding.h"
#include "gpu/layout/Shuffle.h"
#include "gpu/layout/Transfer.h"
#include "gpu/layout/Vectors.h"
#include "gpu/report/NarrowAccesses.h"
#include "tile/analysis/Accesses.h"

#include <llvm/Support/JSON.h>
#include <mlir/IR/AsmState.h>

using namespace mlir;
namespace json = llvm::json;

namespace despina::gpu {
namespace {

template <typename Printable>
std::string textOf(const Printable &printable) {
  std::string text;
  llvm::raw_string_ostream(text) << printable;
  return text;
}

json::Object describe(const Layout &layout) {
  return json::Object{{"registers", json::Array(layout.registers().images())},
                      {"lanes", json::Array(layout.lanes().images())},
                      {"warps", json::Array(layout.warps().images())}};
}

bool holdsDecision(Operation *op) {
  if (isa<GpuDialect>(op->getDialect()))
    return !isa<IndexOp, ViewOp, SubviewOp>(op);
  return isa<scf::ForOp, scf::WhileOp, tile::LoadOp, tile::StoreOp, tile::AtomicOp,
             tile::CompareExchangeOp, tile::ReduceOp, tile::ScanOp, tile::SliceOp, tile::GatherOp,
             tile::HistogramOp, tile::BarrierOp>(op);
}

} // namespace

unsigned Report::placeOf(Operation *op) {
  SourcePosition position = userPosition(op->getLoc());
  auto [entry, isNew] = placeNumbers.try_emplace({position.file, position.line}, places.size());
  if (isNew)
    places.push_back(json::Array{json::fixUTF8(position.file), position.line});
  return entry->second;
}

class Report::Describer {
public:
  Describer(Report &report, func::FuncOp kernel, const Context &context)
      : report(report), context(context), printer(kernel) {}

  json::Object describeOp(Operation *op);

private:
  /// Null for anything but a tile, in registers or in any memory, or a ring of them.
  json::Value describeValue(Value value) const {
    Type type = value.getType();
    auto shared = dyn_cast<BufferType>(type);
    auto columns = dyn_cast<TensorBufferType>(type);
    auto tile = columns ? columns.getTile()
                        : dyn_cast<RankedTensorType>(shared ? shared.getContent() : type);
    if (!tile)
      return nullptr;
    json::Object result{{"shape", json::Array(tile.getShape())},
                        {"element", textOf(tile.getElementType())},
                        {"element_bytes", tile::elementBytes(tile)}};
    if (columns)
      return result;
    if (!shared) {
      result["layout"] = describe(layoutOf(value));
      std::string name;
      llvm::raw_string_ostream out(name);
      tile.getEncoding().print(out, printer);
      result["layout_name"] = name;
      result["held"] = registersInUse(layoutOf(value), axesOf(value));
      return result;
    }
    result["offsets"] = json::Array(shared.getOffsets().images());
    if (SmallVector<AllocOp, 1> rings = allocationsOf(value); !rings.empty()) {
      AllocOp ring = rings.front();
      result["ring"] = opNumbers.lookup(ring);
      result["stages"] = ring.getType().getStages();
      result["stage_bytes"] = stageStride(ring);
    }
    return result;
  }

  json::Array describeValues(ValueRange values) const {
    return json::Array(llvm::map_range(values, [&](Value value) { return describeValue(value); }));
  }

  /// `moved` is the tile in memory's own type, and `spread` the one whose layout the access has.
  json::Object describeVector(Operation *access, Value moved, Value spread) const {
    Axes axes = axesOf(spread);
    tile::AccessShape shape = tile::accessShapeOf(access, axes.rank());
    int64_t allowed = shape.vector[shape.order.front()];
    if (isa<AsyncCopyOp>(access))
      for (int32_t axis : llvm::drop_begin(shape.order))
        shape.vector[axis] = 1;
    VectorShape vector =
        longestVector(layoutOf(spread), axes, shape.vector, tile::elementBytes(tileTypeOf(moved)));
    json::Object result{{"length", vector.length},
                        {"allowed", allowed},
                        {"partial", shape.piece[vector.axis] < vector.length}};
    auto found = llvm::find_if(report.narrow, [&](const NarrowAccess &each) {
      return each.location == access->getLoc() && each.vector == allowed;
    });
    if (found != report.narrow.end()) {
      result["limit"] = found->limit;
      result["unaligned"] = json::Array(found->unaligned);
    }
    return result;
  }

  static json::Object describeTransfer(Value tile, Value buffer, bool mayUseMatrices) {
    auto type = cast<BufferType>(buffer.getType());
    const unsigned bytes = tile::elementBytes(type.getTile());
    const Transfer transfer = planTransfer(layoutOf(tile), type.getOffsets(), bytes, mayUseMatrices,
                                           {}, type.getWidestVector());
    return json::Object{
        {"is_matrix", transfer.kind != Transfer::Kind::Vector},
        {"bytes", transfer.elements.size() * bytes},
        {"conflicts", conflictsOf(transfer, type.getOffsets(), bytes, type.getPlacement())}};
  }

  void addDetails(Operation *op, json::Object &entry) const {
    auto addVector = [&](Value moved, Value spread) {
      if (isTile(spread) && tileTypeOf(spread).getRank() > 0)
        entry["vector"] = describeVector(op, moved, spread);
    };
    TypeSwitch<Operation *>(op)
        .Case([&](tile::LoadOp load) { addVector(load, load); })
        .Case([&](tile::StoreOp store) { addVector(store.getValue(), store.getValue()); })
        .Case([&](AsyncCopyOp copy) { addVector(copy.getDestination(), copy.getPointers()); })
        .Case([&](PartitionsOp partitions) {
          entry["registers"] = json::Array(partitions.getRegisters().value_or(ArrayRef<int32_t>()));
        })
        .Case([&](ForkOp fork) {
          entry["warps"] = json::Array(fork.getWarps());
          entry["roles"] = json::Array(fork.getRoles().getAsValueRange<StringAttr>());
          entry["registers"] = json::Array(fork.getRegisters().value_or(ArrayRef<int32_t>()));
        })
        .Case([&](SharedLoadOp load) {
          entry["transfer"] = describeTransfer(load, load.getSource(), true);
        })
        .Case([&](SharedStoreOp store) {
          entry["transfer"] = describeTransfer(store.getValue(), store.getDestination(),
                                               context.target.hasSm90Instructions() &&
                                                   !layoutOf(store.getValue()).hasCopies());
        })
        .Case([&](ConvertLayoutOp convert) {
          Exchange exchange = exchangeFor(convert, context.target);
          entry["within_warps"] = exchange.withinWarps;
          entry["pieces"] = exchange.sent.size();
          std::optional<Shuffle> shuffle =
              planShuffle(layoutOf(convert.getSource()), layoutOf(convert),
                          tile::elementBytes(convert.getType()));
          entry["cycles"] = shuffle && attribute::Shuffled.of(op) ? shuffle->cost : exchange.cost;
        });
    if (AreaAttr area = attribute::Area.of(op)) {
      entry["shared_offset"] = area.getOffset();
      entry["shared_bytes"] = area.getBytes();
    }
  }

  Report &report;
  const Context &context;
  /// Knows the names that the listing gives to layouts.
  mutable AsmState printer;
  DenseMap<Operation *, unsigned> opNumbers;
};

json::Object Report::Describer::describeOp(Operation *op) {
  opNumbers.try_emplace(op, opNumbers.size());
  json::Object attributes;
  for (NamedAttribute attribute : op->getAttrs()) {
    if (auto number = dyn_cast<IntegerAttr>(attribute.getValue()))
      attributes[attribute.getName().str()] = number.getValue().getSExtValue();
    else if (isa<UnitAttr>(attribute.getValue()))
      attributes[attribute.getName().str()] = 1;
  }
  json::Object entry{{"name", op->getName().getStringRef().str()},
                     {"place", report.placeOf(op)},
                     {"column", userPosition(op->getLoc()).column},
                     {"in_producer", op->getParentOfType<PartitionsOp>() != nullptr},
                     {"operands", describeValues(op->getOperands())},
                     {"results", describeValues(op->getResults())},
                     {"attributes", std::move(attributes)}};
  if (auto loop = op->getParentOfType<LoopLikeOpInterface>())
    entry["loop"] = opNumbers.lookup(loop);
  addDetails(op, entry);
  return entry;
}

void Report::traceListing(func::FuncOp kernel, StringRef stage) {
  AsmState::LocationMap printedAt;
  AsmState printer(kernel, OpPrintingFlags(), &printedAt);
  llvm::raw_null_ostream nowhere;
  kernel->print(nowhere, printer);
  json::Array pairs;
  kernel.walk([&](Operation *op) {
    // One constant serves every line that has that value.
    if (printedAt.contains(op) && !isa<arith::ConstantOp>(op))
      pairs.push_back(json::Array{printedAt[op].first, placeOf(op)});
  });
  lines[stage.str()] = std::move(pairs);
}

void Report::noteAccesses(func::FuncOp kernel, const Context &context) {
  narrow = findNarrowAccesses(kernel, context.guards);
}

std::string Report::finish(func::FuncOp kernel, const Context &context) {
  Describer describer(*this, kernel, context);
  json::Array ops;
  kernel.walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (holdsDecision(op))
      ops.push_back(describer.describeOp(op));
  });
  return textOf(json::Value(json::Object{{"by_hand", bool(attribute::ByHand.of(kernel))},
                                         {"places", std::move(places)},
                                         {"lines", std::move(lines)},
                                         {"ops", std::move(ops)}}));
}

} // namespace despina::gpu
