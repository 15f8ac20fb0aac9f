#include "gpu/ir/Gpu.h"

#include "gpu/layout/Fragments.h"

#include <llvm/ADT/TypeSwitch.h>
#include <mlir/IR/DialectImplementation.h>

#include <bit>

using namespace mlir;

#include "gpu/ir/GpuDialect.cpp.inc"
#include "gpu/ir/GpuEnums.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "gpu/ir/GpuAttrs.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "gpu/ir/GpuTypes.cpp.inc"
#define GET_OP_CLASSES
#include "gpu/ir/GpuOps.cpp.inc"

namespace despina::gpu {

void GpuDialect::initialize() {
  addAttributes<LayoutAttr>();
  addTypes<SharedType, RingType, SignalsType>();
  addOperations<
#define GET_OP_LIST
#include "gpu/ir/GpuOps.cpp.inc"
      >();
}

static void printMap(AsmPrinter &printer, StringRef name, const LinearMap &map) {
  printer << name << " [";
  llvm::interleaveComma(map.images(), printer);
  printer << "]";
}

static ParseResult parseMap(AsmParser &parser, StringRef name, LinearMap &map) {
  if (parser.parseKeyword(name))
    return failure();
  return parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, [&] {
    uint32_t image = 0;
    ParseResult result = parser.parseInteger(image);
    map.append(image);
    return result;
  });
}

void LayoutAttr::print(AsmPrinter &printer) const {
  printMap(printer, "<registers", getValue().registers());
  printMap(printer, " lanes", getValue().lanes());
  printMap(printer, " warps", getValue().warps());
  printer << ">";
}

Attribute LayoutAttr::parse(AsmParser &parser, Type) {
  LinearMap registers, lanes, warps;
  if (parser.parseLess() || parseMap(parser, "registers", registers) ||
      parseMap(parser, "lanes", lanes) || parseMap(parser, "warps", warps) || parser.parseGreater())
    return {};
  unsigned bits = std::bit_width(registers.joined(lanes).joined(warps).outputMask());
  return get(parser.getContext(), Layout(bits, lanes, warps));
}

void SharedType::print(AsmPrinter &printer) const {
  printer << "<" << getTile();
  printMap(printer, " offsets", getOffsets());
  printer << ">";
}

Type SharedType::parse(AsmParser &parser) {
  RankedTensorType tile;
  LinearMap offsets;
  if (parser.parseLess() || parser.parseType(tile) || parseMap(parser, "offsets", offsets) ||
      parser.parseGreater())
    return {};
  return get(parser.getContext(), tile, offsets);
}

uint32_t SharedType::getBytes() const {
  return getOffsets().size() * tile::elementBytes(getTile());
}

SmallVector<int32_t, 4> TmaReadOp::orderOf(ArrayRef<int32_t> axes) {
  auto order = llvm::to_vector<4>(llvm::seq(int32_t(axes.size())));
  llvm::sort(order, [&](int32_t first, int32_t second) { return axes[first] < axes[second]; });
  return order;
}

unsigned warpsAt(Operation *op, unsigned numWarps) {
  return op->getParentOfType<SpecializeOp>() ? WarpsPerGroup : numWarps;
}

bool makesCopies(SpecializeOp specialize) {
  return specialize.walk([](AsyncCopyOp) { return WalkResult::interrupt(); }).wasInterrupted();
}

const Layout &layoutOf(Value tile) {
  auto layout = dyn_cast_if_present<LayoutAttr>(tileTypeOf(tile).getEncoding());
  require(layout != nullptr, "every tile has a layout");
  return layout.getValue();
}

RankedTensorType withLayout(Type tile, const Layout &layout) {
  return cast<RankedTensorType>(tile).cloneWithEncoding(LayoutAttr::get(tile.getContext(), layout));
}

RankedTensorType tileTypeOf(Value value) {
  if (auto shared = dyn_cast<SharedType>(value.getType()))
    return shared.getTile();
  require(isTile(value), "a scalar is not a tile");
  return cast<RankedTensorType>(value.getType());
}

AllocOp allocationOf(Value shared) {
  Operation *definition = shared.getDefiningOp();
  if (isa_and_nonnull<StageOp, ViewOp>(definition))
    return allocationOf(definition->getOperand(0));
  if (auto wait = dyn_cast_if_present<SignalWaitOp>(definition))
    return allocationOf(wait.getTiles()[cast<OpResult>(shared).getResultNumber()]);
  return dyn_cast_if_present<AllocOp>(definition);
}

SmallVector<Operation *> accessorsOf(Value shared) {
  SmallVector<Operation *> accessors;
  for (OpOperand &use : shared.getUses()) {
    Operation *user = use.getOwner();
    if (isa<StageOp, ViewOp>(user)) {
      accessors.append(accessorsOf(user->getResult(0)));
      continue;
    }
    accessors.push_back(user);
    if (auto wait = dyn_cast<SignalWaitOp>(user)) {
      unsigned position = use.getOperandNumber() - wait.getTiles().getBeginOperandIndex();
      accessors.append(accessorsOf(wait.getResult(position)));
    }
  }
  return accessors;
}

LinearMap sourceMap(Operation *rearrange) {
  Value source = rearrange->getOperand(0);
  Axes result = axesOf(rearrange->getResult(0));
  if (auto permute = dyn_cast<tile::PermuteOp>(rearrange))
    return axesOf(source).unpermute(permute.getOrder());
  if (isa<tile::BroadcastOp>(rearrange))
    return result.dropping(result.broadcastMask(tileTypeOf(source).getShape()));
  return LinearMap::identity(result.bits());
}

} // namespace despina::gpu
