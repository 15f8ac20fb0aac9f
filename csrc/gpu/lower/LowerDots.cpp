// LowerDots: replace each dot with its instruction, and put operands where that reads them.
//
// An operand that a pipeline has already staged is read in place, through a view if it was
// transposed. Any other is stored to a buffer of its own, once, where it is defined; so a query
// tile that a loop uses is stored before the loop. For `tcgen05.mma`, the accumulator, the scales
// and a computed left operand of 16 bits go through tensor memory.
//
// Requires: dots chosen; no layouts assigned.
#include "gpu/Passes.h"
#include "gpu/analysis/Dots.h"
#include "gpu/ir/Partition.h"
#include "gpu/ir/Rearranging.h"
#include "gpu/ir/TensorBuffers.h"
#include "gpu/layout/Swizzle.h"
#include "gpu/rewrite/Rewriting.h"
#include "tile/analysis/Accesses.h"
#include "tile/analysis/Values.h"

using namespace mlir;

namespace despina::gpu {
namespace {

/// A tile as a rearrangement of another.
struct Origin {
  Value source;
  /// From the tile's elements to the source's.
  LinearMap elements;
};

Origin originOf(Value value) {
  Origin origin{value, LinearMap::identity(axesOf(value).bits())};
  while (isa_and_nonnull<tile::PermuteOp, tile::ReshapeOp>(origin.source.getDefiningOp()) &&
         !renumbers(origin.source.getDefiningOp())) {
    Operation *rearrange = origin.source.getDefiningOp();
    origin = {rearrange->getOperand(0), origin.elements.then(sourceMap(rearrange))};
  }
  return origin;
}

/// Whether `value` is the same in every iteration of the innermost loop around `op`.
bool isInvariantAt(Operation *op, Value value) {
  auto loop = op->getParentOfType<LoopLikeOpInterface>();
  SetVector<Value> sources;
  sources.insert(value);
  for (size_t next = 0; loop && next < sources.size(); ++next) {
    if (loop.isDefinedOutsideOfLoop(sources[next]))
      continue;
    Operation *definition = sources[next].getDefiningOp();
    if (!definition || !isMemoryEffectFree(definition) || isa<RegionBranchOpInterface>(definition))
      return false;
    sources.insert_range(definition->getOperands());
  }
  return loop != nullptr;
}

/// The tiles from which arithmetic makes `value`: loads, results of dots, and what loops carry.
SmallVector<Value> ingredientsOf(Value value) {
  SetVector<Value> reached;
  reached.insert(value);
  SmallVector<Value> ingredients;
  for (size_t next = 0; next < reached.size(); ++next) {
    Operation *op = reached[next].getDefiningOp();
    if (!op || isGpuDot(op) ||
        isa<tile::DotOp, TensorLoadOp, LoopLikeOpInterface, tile::LoadOp, SharedLoadOp>(op))
      ingredients.push_back(reached[next]);
    else
      reached.insert_range(llvm::make_filter_range(op->getOperands(), isTile));
  }
  return ingredients;
}

bool isLoaded(Value tile) {
  return isa_and_nonnull<tile::LoadOp, SharedLoadOp>(tile.getDefiningOp());
}

/// Unpacking weights takes as long as their product, and gains a tenth from overlapping it.
/// Attention's probabilities lose as much, as they already overlap another warpgroup's product.
bool isUnpacked(Value operand) {
  auto isPacked = [](Value tile) {
    return getElementTypeOrSelf(tile).isInteger() || tile::elementBits(tile.getType()) == 8;
  };
  SmallVector<Value> ingredients = ingredientsOf(operand);
  return llvm::all_of(ingredients, isLoaded) && llvm::any_of(ingredients, isPacked);
}

/// Whether an instruction can read an operand from such a buffer. Null stands for scalar code,
/// which reads anything.
using Reader = std::function<bool(BufferType)>;

bool isReadable(BufferType type, const Reader &reader) { return !reader || reader(type); }

Reader forWgmma(unsigned kAxis) {
  return [=](BufferType type) {
    return describeMatrix(Axes(type.getTile().getShape()), type.getOffsets(), kAxis,
                          tile::elementBytes(type.getTile()))
        .has_value();
  };
}

Reader forTcgen05(tile::DotOp dot, unsigned kAxis) {
  return [kAxis, packed = isPacked(dot.getA(), dot.getScales())](BufferType type) {
    std::optional<MatrixDescriptor> matrix = describeTensorOperand(type, kAxis, packed);
    return matrix && matrix->rowBytes > VectorBytes &&
           matrix->widest >= type.getTile().getDimSize(1 - kAxis);
  };
}

/// With a producer, the wait for the right operand would keep the two from overlapping.
bool followsSoftmax(tile::DotOp dot) {
  auto rounded = dot.getA().getDefiningOp<tile::ConvertOp>();
  Operation *weights = rounded ? rounded->getOperand(0).getDefiningOp() : nullptr;
  return isa_and_nonnull<math::ExpOp, math::Exp2Op>(weights) &&
         !partitionsOf(dot->getParentOfType<func::FuncOp>());
}

Value storeInTensorMemory(OpBuilder &builder, Location loc, Value tile, TensorBufferType type) {
  Value buffer = TensorAllocOp::create(builder, loc, type);
  TensorStoreOp::create(builder, loc, tile, buffer);
  return buffer;
}

class DotLowering {
public:
  explicit DotLowering(Context &context) : context(context) {}

  void lower(tile::DotOp dot) {
    require(attribute::Instruction.of(dot) != nullptr, "choose-dots has run");
    OpBuilder builder(dot);
    Location loc = dot.getLoc();
    Value a = dot.getA(), b = dot.getB(), result;
    switch (attribute::Instruction.of(dot).getValue()) {
    case DotInstruction::Tcgen05:
      result = multiplyInTensorMemory(builder, dot);
      break;
    case DotInstruction::Wgmma:
      a = leftStaysInRegisters(dot) ? a : share(builder, a, forWgmma(1));
      result = WgmmaOp::create(builder, loc, a, share(builder, b, forWgmma(0)), dot.getAcc(),
                               isTile(a) && (isUnpacked(a) || followsSoftmax(dot)));
      break;
    case DotInstruction::Mma:
      result = MmaOp::create(builder, loc, dot.getType(), a, b, dot.getAcc(), dot.getScales());
      break;
    case DotInstruction::Fma:
      a = share(builder, a, nullptr);
      result = FmaDotOp::create(builder, loc, a, share(builder, b, nullptr), dot.getAcc());
      break;
    }
    dot.replaceAllUsesWith(result);
    dot.erase();
  }

private:
  /// KeepAccumulators removes most of the accumulator's stores and loads.
  Value multiplyInTensorMemory(OpBuilder &builder, tile::DotOp dot) {
    Location loc = dot.getLoc();
    Value a = dot.getA();
    if (tile::elementBytes(a.getType()) == 2 && isBestUnshared(dot)) {
      // Stored at once, it leaves its registers to the accumulator.
      OpBuilder early(dot);
      early.setInsertionPointAfterValue(a);
      a = storeInTensorMemory(early, loc, a, tensorMatrixType(a.getType()));
    } else {
      a = share(builder, a, forTcgen05(dot, 1));
    }
    Value b = share(builder, dot.getB(), forTcgen05(dot, 0));
    SmallVector<Value, 2> scales;
    for (Value each : dot.getScales())
      scales.push_back(storeInTensorMemory(builder, loc, each, tensorScalesType(each.getType())));

    bool accumulates = !tile::isAllZeroBits(dot.getAcc());
    TensorBufferType type = tensorMatrixType(dot.getType());
    Value acc = accumulates ? storeInTensorMemory(builder, loc, dot.getAcc(), type)
                            : TensorAllocOp::create(builder, loc, type);
    TensorMmaOp::create(builder, loc, a, b, acc, constantFlag(builder, loc, accumulates), scales);
    return TensorLoadOp::create(builder, loc, dot.getType(), acc);
  }

  /// A computed left operand is cheapest from registers, unless several warpgroups need each row.
  /// So is a staged one that `wgmma` cannot read where it lies.
  bool leftStaysInRegisters(tile::DotOp dot) const {
    return axesOf(dot).extent(0) >= context.options.numWarps * FragmentRows && isBestUnshared(dot);
  }

  static bool isBestUnshared(tile::DotOp dot) {
    // ptxas 13.0 reuses an operand's registers after its product, though the next iteration still
    // needs them. The simulator cannot see this.
    if (isInvariantAt(dot, dot.getA()))
      return false;
    Origin origin = originOf(dot.getA());
    if (auto staged = origin.source.getDefiningOp<SharedLoadOp>())
      return !isReadable(viewType(dot.getA(), origin, staged.getSource()), forWgmma(1));
    // Transposing another dot's result in registers would take an exchange anyway.
    return !origin.source.getDefiningOp<tile::LoadOp>() &&
           (origin.source == dot.getA() || llvm::all_of(ingredientsOf(origin.source), isLoaded));
  }

  static BufferType viewType(Value operand, const Origin &origin, Value buffer) {
    return BufferType::get(tileTypeOf(operand),
                           origin.elements.then(cast<BufferType>(buffer.getType()).getOffsets()));
  }

  /// The arrangement nearest to the one that the operand has in global memory.
  static BufferType chooseArrangement(Value operand, const Origin &origin, const Reader &reader) {
    Axes axes = axesOf(operand);
    SmallVector<int32_t, 4> order = lastAxisFirst(axes.rank());
    if (!reader)
      return bufferTypeFor(operand.getType(), order);
    auto load = origin.source.getDefiningOp<tile::LoadOp>();
    uint32_t adjacent = origin.elements.inverse()(load ? memoryPatternOf(load).order[0] : 1);
    int32_t inner = adjacent & axes.mask(0) ? 0 : 1;
    BufferType natural = bufferTypeFor(operand.getType(), {inner, 1 - inner});
    return isReadable(natural, reader) ? natural
                                       : bufferTypeFor(operand.getType(), {1 - inner, inner});
  }

  Value share(OpBuilder &builder, Value operand, const Reader &reader) {
    Origin origin = originOf(operand);
    SmallVector<Value> &known = buffers[origin.source];
    if (auto staged = origin.source.getDefiningOp<SharedLoadOp>(); staged && known.empty())
      known.push_back(staged.getSource());
    auto *found = llvm::find_if(
        known, [&](Value buffer) { return isReadable(viewType(operand, origin, buffer), reader); });
    Value buffer =
        found != known.end()
            ? *found
            : known.emplace_back(store(origin, chooseArrangement(operand, origin, reader)));
    BufferType type = viewType(operand, origin, buffer);
    return type == buffer.getType() ? buffer
                                    : ViewOp::create(builder, operand.getLoc(), type, buffer);
  }

  /// Stores the origin's source so that the operand comes to lie as `wanted` says.
  Value store(const Origin &origin, BufferType wanted) const {
    Value source = origin.source;
    OpBuilder builder(source.getContext());
    builder.setInsertionPointAfterValue(source);
    Location loc = source.getLoc();
    auto type =
        BufferType::get(tileTypeOf(source), origin.elements.inverse().then(wanted.getOffsets()));
    Value ring = AllocOp::create(builder, loc, type.withStages(1), false);
    Value buffer = IndexOp::create(builder, loc, ring, constantIndex(builder, loc, 0));
    SharedStoreOp::create(builder, loc, source, buffer);
    if (context.target.multipliesFromShared())
      ProxyFenceOp::create(builder, loc);
    return buffer;
  }

  Context &context;
  /// The copies of each tile in shared memory.
  DenseMap<Value, SmallVector<Value>> buffers;
};

} // namespace

void lowerDots(func::FuncOp kernel, Context &context) {
  SmallVector<tile::DotOp> dots;
  kernel.walk([&](tile::DotOp dot) { dots.push_back(dot); });
  DotLowering lowering(context);
  for (tile::DotOp dot : dots)
    lowering.lower(dot);
  eraseDeadCode(kernel);
}

} // namespace despina::gpu
