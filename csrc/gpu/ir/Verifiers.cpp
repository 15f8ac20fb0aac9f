// What each op promises on its own. What a whole level promises is in gpu/verify.
#include "gpu/ir/Attributes.h"
#include "gpu/ir/Partition.h"
#include "gpu/layout/Fragments.h"
#include "gpu/layout/Swizzle.h"
#include "tile/analysis/Values.h"
#include "tile/ir/Scaling.h"

using namespace mlir;

namespace despina::gpu {

/// The limits of PTX ISA's "Contents of the mbarrier object" and "setmaxnreg".
static constexpr uint32_t MostArrivals = (1U << 20) - 1;
static constexpr int32_t FewestRegisters = 24, MostRegisters = 256, RegisterStep = 8;
static constexpr unsigned MostThreads = 1024;

static LogicalResult check(Operation *op, bool holds, const Twine &need) {
  return holds ? success() : op->emitOpError("needs ") << need;
}

/// Whether every one of `results` is a success. A misuse may then draw more than one message.
static LogicalResult all(std::initializer_list<LogicalResult> results) {
  return success(llvm::all_of(results, succeeded));
}

static LogicalResult checkSameTile(Operation *op, Type first, Value second) {
  return check(op,
               cast<RankedTensorType>(first).dropEncoding() == tileTypeOf(second).dropEncoding(),
               "a tile and a buffer of one shape and element type");
}

static LogicalResult checkIndex(Operation *op, TypedValue<BufferType> ring, Value index) {
  std::optional<int64_t> known = tile::constantInteger(index);
  unsigned stages = ring.getType().getStages();
  return check(op, !known || uint64_t(*known) < stages, "an index below " + Twine(stages));
}

static LogicalResult checkAccess(Operation *op, Value pointers, Value mask) {
  RankedTensorType type = tileTypeOf(pointers);
  return all({check(op, isa<tile::PointerType>(type.getElementType()), "a tile of pointers"),
              check(op,
                    !mask || (tileTypeOf(mask).getShape() == type.getShape() &&
                              tileTypeOf(mask).getElementType().isInteger(1)),
                    "a mask of i1 in the shape of its pointers")});
}

static LogicalResult checkMapNumber(Operation *op, unsigned number) {
  ArrayAttr maps = attribute::TensorMaps.of(op->getParentOfType<func::FuncOp>());
  return check(op, maps && number < maps.size(), "a map that is in the kernel's gpu.tensor_maps");
}

template <typename Op>
static LogicalResult checkMapping(Op op, RankedTensorType tile) {
  if (failed(checkMapNumber(op, op.getMap())))
    return failure();
  const TensorMapRecipe &map = tensorMapAt(op, op.getMap());
  llvm::SmallSetVector<int32_t, 4> axes(llvm::from_range, op.getAxes());
  auto isInMap = [&](int32_t axis) { return size_t(axis) < map.box.size() && map.box[axis] > 0; };
  return all({check(op, op.getCoordinates().size() == map.box.size(),
                    "a coordinate for each axis of its map"),
              check(op,
                    axes.size() == op.getAxes().size() && int64_t(axes.size()) == tile.getRank() &&
                        llvm::all_of(axes, isInMap),
                    "a different axis of its map for each axis of the tile"),
              check(op, map.elementBytes == tile::elementBytes(tile),
                    "a map whose elements have the tile's size")});
}

/// Requires that the op's own map has been checked.
static LogicalResult checkEdge(auto op, Value tile) {
  DenseI32ArrayAttr edge = attribute::Edge.of(op);
  if (!edge)
    return success();
  if (failed(
          check(op, size_t(edge[0]) < op.getAxes().size(), "an edge along an axis of its tile")) ||
      failed(checkMapNumber(op, edge[1])))
    return failure();
  const unsigned mapAxis = op.getAxes()[edge[0]], length = axesOf(tile).length(edge[0]);
  const TensorMapRecipe &pieces = tensorMapAt(op, edge[1]);
  TensorMapRecipe cut = tensorMapAt(op, op.getMap());
  const uint32_t side = mapAxis < pieces.box.size() ? pieces.box[mapAxis] : 0;
  cut.box[mapAxis] = side;
  auto isGiven = [&](GuardsAttr guards) {
    const LaunchProgram &program = guards.getValue().program;
    return cut.extents[mapAxis] < program.size() &&
           llvm::is_contained({LaunchStep::Op::Parameter, LaunchStep::Op::Constant},
                              program[cut.extents[mapAxis]].op);
  };
  GuardsAttr guards = attribute::Guards.of(op->template getParentOfType<func::FuncOp>());
  return all(
      {check(op, pieces == cut && side && side < length && length % side == 0,
             "an edge whose map is its own, with a box that cuts that axis evenly"),
       check(op, !guards || isGiven(guards), "an edge whose extent is a parameter or a constant")});
}

// NOLINTBEGIN(performance-unnecessary-value-param)
LogicalResult BufferType::verify(function_ref<InFlightDiagnostic()> fail, unsigned stages,
                                 Type content, LinearMap offsets, Placement placement) {
  // NOLINTEND(performance-unnecessary-value-param)
  if (isa<MbarrierType>(content))
    return stages ? success() : fail() << "a buffer of mbarriers needs their number";
  auto tile = dyn_cast<RankedTensorType>(content);
  if (!tile || !tile.hasStaticShape() || !tile.getRank() || tile.getEncoding() ||
      !isa<IntegerType, FloatType, tile::PointerType>(tile.getElementType()))
    return fail() << "a buffer holds mbarriers, or tiles without a layout";
  if (offsets.bits() != Axes(tile.getShape()).bits() ||
      offsets.ignoredMask() != placement.blocks.outputMask() ||
      offsets.rank() + placement.blocks.rank() != offsets.bits())
    return fail() << "a buffer's offsets must give each element a place of its own";
  if (placement.skew & ~offsets.outputMask() ||
      !llvm::all_of(llvm::make_first_range(placement.padding), llvm::isPowerOf2_32))
    return fail() << "a buffer's skew must lie among its offsets, and its intervals be powers of 2";
  return success();
}

// Tiles in registers.

LogicalResult PadOp::verify() {
  ArrayRef<int64_t> from = getSource().getType().getShape(), to = getType().getShape();
  auto fills = [](int64_t own, int64_t padded) {
    return own <= padded && uint64_t(padded) <= llvm::PowerOf2Ceil(own);
  };
  return all({check(*this, std::ranges::equal(from, to, fills),
                    "each extent between the source's and its next power of two"),
              check(*this, !getFill() || !isTile(getFill()), "a scalar to fill with")});
}

LogicalResult MappedReadOp::verify() {
  return failed(checkMapping(*this, getType())) ? failure() : checkEdge(*this, getResult());
}

LogicalResult ConvertLayoutOp::verify() {
  return check(*this,
               isa_and_nonnull<LayoutAttr>(getSource().getType().getEncoding()) &&
                   isa_and_nonnull<LayoutAttr>(getType().getEncoding()),
               "a layout on both sides");
}

LogicalResult PrefetchOp::verify() { return checkAccess(*this, getPointers(), getMask()); }

// Buffers.

LogicalResult AllocOp::verify() {
  // A swizzle repeats every 1024 bytes, counted from address zero.
  std::optional<uint32_t> bytes = getStageBytes();
  return all(
      {check(*this, !bytes || (*bytes && *bytes % 1024 == 0 && *bytes <= getType().getBytes()),
             "stageBytes to be a multiple of 1024 within a stage"),
       check(*this, llvm::isPowerOf2_32(getAlignment().value_or(1)) && getAlignment() <= 1024U,
             "an alignment that is a power of two up to 1024")});
}

LogicalResult SubviewOp::verify() {
  return check(*this, tile::constantInteger(getOffset()).value_or(0) >= 0,
               "an offset that is not negative");
}

static LogicalResult checkPicking(Operation *op, Value elements, Value buffer, Type picked) {
  RankedTensorType numbers = tileTypeOf(elements);
  return check(op,
               numbers.getElementType().isInteger(32) &&
                   tile::shapeOf(picked) == numbers.getShape() &&
                   getElementTypeOrSelf(picked) == tileTypeOf(buffer).getElementType(),
               "an i32 for each value, and values of the buffer's element type");
}

LogicalResult SharedGatherOp::verify() {
  return checkPicking(*this, getElements(), getSource(), getType());
}

LogicalResult SharedScatterOp::verify() {
  return all(
      {checkPicking(*this, getElements(), getDestination(), getValue().getType()),
       check(*this, getKind() ? tile::symbolizeAtomicKind(*getKind()) && getResult() : !getResult(),
             "a kind of atomic and a result, or neither")});
}

LogicalResult ClusterLoadOp::verify() {
  return check(*this,
               getPlaces().size() == axesOf(getResult()).bits() &&
                   getType().getElementType() == tileTypeOf(getSource()).getElementType(),
               "a place for each bit of its result, which has the buffer's element type");
}

LogicalResult IndexOp::verify() { return checkIndex(*this, getRing(), getIndex()); }

LogicalResult ViewOp::verify() {
  BufferType from = getSource().getType(), to = getType();
  return check(*this,
               from.getBytes() == to.getBytes() &&
                   from.getTile().getElementType() == to.getTile().getElementType(),
               "the size and the element type of its source");
}

LogicalResult SharedLoadOp::verify() { return checkSameTile(*this, getType(), getSource()); }

LogicalResult SharedStoreOp::verify() {
  return checkSameTile(*this, getValue().getType(), getDestination());
}

LogicalResult AsyncCopyOp::verify() {
  if (failed(checkAccess(*this, getPointers(), getMask())))
    return failure();
  RankedTensorType pointers = getPointers().getType();
  return checkSameTile(
      *this, pointers.clone(cast<tile::PointerType>(pointers.getElementType()).getPointee()),
      getDestination());
}

LogicalResult AsyncWaitOp::verify() {
  return check(*this, int32_t(getPending()) >= 0, "a count of groups that is not negative");
}

// TMA.

static LogicalResult checkSizes(Operation *op, ValueRange sizes, TensorMapAttr form) {
  size_t rank = form.getValue().box.size();
  auto have = [](ValueRange values, unsigned bits) {
    return llvm::all_of(values.getTypes(), [&](Type type) { return type.isInteger(bits); });
  };
  return check(op,
               rank <= 5 && sizes.size() + 1 == 2 * rank && have(sizes.take_front(rank), 32) &&
                   have(sizes.drop_front(rank), 64),
               "an i32 extent for each of one to five axes, and an i64 stride for each outer one");
}

LogicalResult DescribeOp::verify() { return checkSizes(*this, getSizes(), getForm()); }

LogicalResult BuildTensorMapOp::verify() { return checkSizes(*this, getSizes(), getForm()); }

LogicalResult TensorMapAddressOp::verify() { return checkMapNumber(*this, getMap()); }

LogicalResult GlobalTableOp::verify() { return check(*this, getBytes() > 0, "some bytes"); }

LogicalResult PrefetchTensorMapOp::verify() {
  return getDescribed() ? success() : checkMapNumber(*this, getMap());
}

template <typename Op>
static LogicalResult checkBoxes(Op op) {
  RankedTensorType tile = tileTypeOf(op.getTile());
  BufferType buffer = op.getTile().getType();
  if (failed(check(op, buffer.getPlacement() == Placement(), "a buffer without skew or padding")))
    return failure();
  if (op.getDescribed()) {
    ArrayRef<int32_t> box = op.getBox().value_or(ArrayRef<int32_t>());
    auto isInMap = [&](int32_t axis) { return size_t(axis) < box.size() && box[axis] > 0; };
    return check(op,
                 op.getCoordinates().size() == box.size() &&
                     int64_t(op.getAxes().size()) == tile.getRank() &&
                     llvm::all_of(op.getAxes(), isInMap),
                 "the box of its map, with a coordinate for each axis");
  }
  if (failed(checkMapping(op, tile)))
    return failure();
  const TensorMapRecipe &map = tensorMapAt(op, op.getMap());
  Axes axes = axesOf(op.getTile());
  SmallVector<int32_t, 4> order = MappedReadOp::orderOf(op.getAxes());
  // Any other box would reach past the tile, or not lie where its offsets say.
  std::vector<uint32_t> box(map.box.size(), 1);
  std::optional<SmallVector<uint32_t, 4>> sides = copyBox(axes, order, map.elementBytes);
  if (sides)
    for (auto [mapAxis, side] : llvm::zip(op.getAxes(), *sides))
      box[mapAxis] = side;
  return all(
      {check(op,
             buffer.getOffsets() == swizzledOffsets(axes, order, map.elementBytes) &&
                 map.swizzleBytes == swizzleBytes(axes, order.front(), map.elementBytes),
             "a buffer with the order and the swizzle of its map"),
       check(op, sides && map.box == box, "a map whose box is the one that fills its tile")});
}

LogicalResult TmaLoadOp::verify() {
  return all({success(succeeded(checkBoxes(*this)) && succeeded(checkEdge(*this, getTile()))),
              checkIndex(*this, getMbarriers(), getIndex())});
}

LogicalResult TmaStoreOp::verify() { return checkBoxes(*this); }

LogicalResult TmaStoreWaitOp::verify() {
  return check(*this, int32_t(getPending()) >= 0, "a count of groups that is not negative");
}

// Dots.

static LogicalResult checkDot(Operation *dot) {
  ArrayRef<int64_t> a = tileTypeOf(dot->getOperand(0)).getShape(),
                    b = tileTypeOf(dot->getOperand(1)).getShape(),
                    result = tileTypeOf(dot->getResult(0)).getShape();
  size_t rank = result.size();
  return check(dot,
               rank >= 2 && a.size() == rank && b.size() == rank &&
                   a.drop_back() == result.drop_back() && b.drop_back(2) == result.drop_back(2) &&
                   a.back() == b[rank - 2] && b.back() == result.back(),
               "shapes of M by K, K by N and M by N");
}

static LogicalResult checkTensorCoreDot(Operation *dot) {
  if (failed(checkDot(dot)))
    return failure();
  RankedTensorType a = tileTypeOf(dot->getOperand(0));
  Type left = a.getElementType(), right = tileTypeOf(dot->getOperand(1)).getElementType(),
       sum = getElementTypeOrSelf(dot->getResult(0));
  bool areFloats = (left.isFloat(8) && right.isFloat(8)) ||
                   (left == right && isa<Float16Type, BFloat16Type, Float32Type>(left));
  bool areBytes = left == right && left.isInteger(8);
  bool addsHalves = isa<WgmmaOp>(dot) && sum.isF16() && (left.isF16() || left.isFloat(8));
  if (failed(check(dot, areFloats ? sum.isF32() || addsHalves : areBytes && sum.isInteger(32),
                   "floats of one size that add up to f32, or i8 that add up to i32")))
    return failure();
  return check(dot, a.getShape().back() * tile::elementBytes(a) % FragmentBytes == 0,
               "K to be a multiple of 32 bytes");
}

LogicalResult WgmmaOp::verify() {
  if (failed(checkTensorCoreDot(*this)) ||
      failed(check(*this, getType().getRank() == 2 && getType().getDimSize(0) >= WarpgroupRows,
                   "a matrix of at least 64 rows")))
    return failure();
  auto isReadable = [](Value operand, unsigned kAxis) {
    auto buffer = dyn_cast<BufferType>(operand.getType());
    return !buffer || buffer.getPlacement().blocks.outputMask() ||
           (buffer.getPlacement().padding.empty() &&
            findMatrix(axesOf(operand), buffer.getOffsets(), kAxis,
                       tile::elementBytes(buffer.getTile())));
  };
  return check(*this, isReadable(getA(), 1) && isReadable(getB(), 0),
               "buffers that a matrix descriptor can describe");
}

LogicalResult WgmmaWaitOp::verify() {
  return all({check(*this, getValues().getTypes() == getResultTypes(), "a result like each value"),
              check(*this, int32_t(getPending()) >= 0, "a count of groups that is not negative")});
}

LogicalResult MmaOp::verify() {
  ValueRange scales = getScales();
  if (scales.empty())
    return checkTensorCoreDot(*this);
  return all(
      {checkDot(*this), check(*this,
                              scales.size() == 2 && getType().getElementType().isF32() &&
                                  getA().getType().getShape().back() % FragmentBytes == 0 &&
                                  tile::scalingOf(getA().getType(), getB().getType(),
                                                  tileTypeOf(scales[0]), tileTypeOf(scales[1])),
                              "operands and scales in a microscaling format")});
}

LogicalResult FmaDotOp::verify() { return checkDot(*this); }

// Warps and barriers.

LogicalResult PartitionsOp::verify() {
  ArrayRef<int32_t> warps = getWarps(), registers = getRegisters().value_or(ArrayRef<int32_t>());
  auto isRegisterCount = [](int32_t count) {
    return FewestRegisters <= count && count <= MostRegisters && count % RegisterStep == 0;
  };
  auto isSetUp = [](Operation &op) {
    return isa<GridWaitOp, AllocOp, OneThreadOp, TensorReserveOp, TensorAllocOp>(op) ||
           (!isa<PartitionsOp>(op) && isMemoryEffectFree(&op) && suitsOneThread(&op));
  };
  auto kernel = cast<func::FuncOp>((*this)->getParentOp());
  return all({check(*this,
                    !warps.empty() && warps.size() == getNumRegions() &&
                        llvm::all_of(warps, llvm::isPowerOf2_32),
                    "a power of two of warps for each region"),
              check(*this,
                    !getRegisters() || (registers.size() == warps.size() + 1 &&
                                        llvm::all_of(registers, isRegisterCount)),
                    "a multiple of 8 registers, from 24 to 256, for the kernel's own warps and for "
                    "each region"),
              check(*this, std::all_of(kernel.front().begin(), (*this)->getIterator(), isSetUp),
                    "only buffers, scalars and gpu.one_thread before it")});
}

LogicalResult ForkOp::verify() {
  size_t count = getNumRegions();
  return all({check(*this,
                    getWarps().size() == count && llvm::all_of(getWarps(), llvm::isPowerOf2_32) &&
                        getStarts().value_or(getWarps()).size() == count,
                    "a power of two of warps for each region"),
              check(*this,
                    getRoles().size() == count + 1 &&
                        (!getRegisters() || getRegisters()->size() == count + 1),
                    "a role and registers for the kernel's own warps and for each region"),
              check(*this, getResult().hasOneUse() && !(*this)->getParentOfType<ForkOp>(),
                    "one gpu.rejoin, and no fork around it")});
}

LogicalResult RejoinOp::verify() {
  auto fork = getFork().getDefiningOp<ForkOp>();
  return check(*this, fork && fork->getBlock() == (*this)->getBlock(), "a fork in its own block");
}

LogicalResult OneThreadOp::verifyRegions() {
  auto stop = [](Operation *op) {
    return WalkResult(check(op, suitsOneThread(op), "more than the one thread that it is given"));
  };
  return failure(getRegion().walk(stop).wasInterrupted());
}

static bool onlyPicksBarriers(Operation *op) {
  return llvm::all_of(op->getUsers(), [](Operation *user) {
    return isa<BarrierSyncOp, BarrierArriveOp>(user) ||
           (isa<arith::ArithDialect>(user->getDialect()) && onlyPicksBarriers(user));
  });
}

LogicalResult WarpIdOp::verify() {
  return check(*this, onlyPicksBarriers(*this),
               "to reach only named barriers, as every other op takes scalars to be uniform");
}

template <typename Op>
static LogicalResult checkNamedBarrier(Op op) {
  std::optional<int64_t> number = tile::constantInteger(op.getBarrier());
  return all(
      {check(op, !number || (*number >= 2 && *number < NamedBarriers), "a barrier from 2 to 15"),
       check(op,
             op.getThreads() && op.getThreads() % WarpSize == 0 && op.getThreads() <= MostThreads,
             "the threads of 1 to 32 whole warps")});
}

LogicalResult BarrierSyncOp::verify() { return checkNamedBarrier(*this); }

LogicalResult BarrierArriveOp::verify() { return checkNamedBarrier(*this); }

LogicalResult MbarrierInitOp::verify() {
  return check(*this, getArrivals() && getArrivals() <= MostArrivals,
               "from 1 to 2^20 - 1 arrivals");
}

LogicalResult MbarrierExpectOp::verify() {
  return all({check(*this, getBytes() <= MostArrivals, "fewer than 2^20 bytes"),
              checkIndex(*this, getMbarriers(), getIndex())});
}

LogicalResult MbarrierWaitOp::verify() {
  return all({check(*this, uint64_t(tile::constantInteger(getParity()).value_or(0)) <= 1,
                    "a parity of 0 or 1"),
              check(*this, getTiles().getTypes() == getResultTypes(), "a result like each tile"),
              checkIndex(*this, getMbarriers(), getIndex())});
}

LogicalResult MbarrierArriveOp::verify() { return checkIndex(*this, getMbarriers(), getIndex()); }

LogicalResult MbarrierSignalOp::verify() {
  return all({check(*this,
                    getCount() && getCount() <= (getBytes() ? 1 : MostArrivals) &&
                        getBytes() <= MostArrivals,
                    "from 1 to 2^20 - 1 arrivals, or one with fewer than 2^20 bytes"),
              checkIndex(*this, getMbarriers(), getIndex())});
}

LogicalResult AsyncArriveOp::verify() { return checkIndex(*this, getMbarriers(), getIndex()); }

} // namespace despina::gpu
