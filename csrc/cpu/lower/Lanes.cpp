#include "cpu/lower/Lanes.h"

#include "cpu/lower/Arithmetic.h"
#include "cpu/lower/Building.h"
#include "tile/analysis/Values.h"

using namespace mlir;

namespace despina::cpu::lower {

/// Up to this step, reading all that lies between the lanes is quicker than a gather. This is an
/// estimate, from one vector load for each unit of the step.
static constexpr int64_t MaxShuffledStep = 4;

llvm::Value *Lanes::spread(llvm::Value *bits) const {
  return lower::spread(emitter.builder, bits, count);
}

llvm::Value *Lanes::first(const Index &index) const {
  llvm::IRBuilder<> &builder = emitter.builder;
  llvm::Value *sum = builder.getInt64(index.start);
  for (auto [counter, step] : index.steps)
    sum = builder.CreateAdd(sum, builder.CreateMul(counters[counter], builder.getInt64(step)));
  return sum;
}

llvm::Value *Lanes::each(const Index &index) const {
  llvm::IRBuilder<> &builder = emitter.builder;
  llvm::Value *start = builder.CreateTrunc(first(index), builder.getInt32Ty());
  if (laneStep(index) == 0)
    return start;
  return builder.CreateAdd(spread(start), laneNumbers(start->getType(), count, laneStep(index)));
}

llvm::Value *Lanes::at(const Element &viewing) {
  Element element = emitter.plan.recomputation.viewed(viewing);
  const auto &[value, position] = element;
  if (!tile::isTile(value))
    return emitter.scalar(value);
  if (auto found = known.find(element); found != known.end())
    return found->second;
  const llvm::DebugLoc reader = emitter.builder.getCurrentDebugLocation();
  llvm::Value *bits = emitter.plan.recomputation.contains(value)
                          ? compute(value.getDefiningOp(), position)
                          : read(element);
  emitter.builder.SetCurrentDebugLocation(reader);
  bind(element, bits);
  return bits;
}

llvm::Value *Lanes::compute(Operation *op, const Position &position) {
  llvm::IRBuilder<> &builder = emitter.builder;
  emitter.lines->enter(op);
  auto operand = [&](Value value) { return at({value, operandPosition(op, value, position)}); };
  if (isa<tile::IotaOp>(op))
    return each(position[0]);
  if (auto splat = dyn_cast<tile::SplatOp>(op))
    return operand(splat.getSource());
  if (auto gathering = dyn_cast<tile::GatherOp>(op))
    return gather(gathering, position);
  if (!isa<tile::JoinOp>(op))
    return emitArithmetic(emitter, op, llvm::map_to_vector(op->getOperands(), operand));

  if (position.back().steps.empty())
    return operand(op->getOperand(position.back().start));
  llvm::Value *isFirst = builder.CreateIsNull(each(position.back()));
  llvm::Value *a = operand(op->getOperand(0)), *b = operand(op->getOperand(1));
  unsigned lanes = std::max({laneCount(isFirst), laneCount(a), laneCount(b)});
  a = lower::spread(builder, a, lanes);
  return builder.CreateSelect(isFirst, a, lower::spread(builder, b, lanes));
}

/// The constant `mask`, if each element's index is its own place along the axis, XOR `mask`.
static std::optional<int64_t> swapMask(const Recomputation &recomputation, tile::GatherOp op,
                                       const Position &position) {
  const auto [indices, at] = recomputation.viewed({op.getIndices(), position});
  auto flip = indices.getDefiningOp<arith::XOrIOp>();
  if (!flip)
    return std::nullopt;
  const auto [places, along] = recomputation.viewed({flip.getLhs(), at});
  std::optional<int64_t> mask = tile::constantInteger(flip.getRhs());
  int64_t length = shapeOf(op)[op.getAxis()];
  bool swaps = places.getDefiningOp<tile::IotaOp>() && along[0] == position[op.getAxis()] &&
               length == shapeOf(op.getSource())[op.getAxis()] && llvm::isPowerOf2_64(length);
  return swaps && mask > 0 && mask < length ? mask : std::nullopt;
}

/// A step of a sorting network reads one whole vector, and reorders its lanes. That counts on each
/// vector's starting at a multiple of its length, as one of the target's own length does.
llvm::Value *Lanes::swap(tile::GatherOp op, const Position &position, int64_t mask) {
  unsigned counter = position[op.getAxis()].steps.begin()->first;
  int64_t withinVector = count && counter == laneCounter ? mask & (count - 1) : 0;
  Lanes partners(emitter, counters, laneCounter, count, active);
  partners.counters[counter] = emitter.builder.CreateXor(counters[counter], mask - withinVector);
  llvm::Value *bits = partners.read({op.getSource(), position});
  return !withinVector ? bits : shuffle(emitter.builder, spread(bits), nullptr, count, [&](int i) {
    return i ^ static_cast<int>(withinVector);
  });
}

/// An index outside the axis is clamped to its end.
llvm::Value *Lanes::gather(tile::GatherOp op, const Position &position) {
  if (std::optional<int64_t> mask = swapMask(emitter.plan.recomputation, op, position);
      mask && count <= emitter.plan.lanes)
    return swap(op, position, *mask);
  llvm::IRBuilder<> &builder = emitter.builder;
  Value source = op.getSource();
  Buffer buffer = emitter.bufferOf(source);
  llvm::Value *index = spread(at({op.getIndices(), position}));
  auto constant = [&](int64_t value) {
    return llvm::ConstantInt::getSigned(index->getType(), value);
  };
  index = builder.CreateBinaryIntrinsic(llvm::Intrinsic::umin, index,
                                        constant(shapeOf(source)[op.getAxis()] - 1));
  Position line = position;
  line[op.getAxis()] = {};
  llvm::Value *offsets = builder.CreateMul(index, constant(buffer.strides[op.getAxis()]));
  offsets = builder.CreateAdd(offsets, spread(each(flatten(line, buffer.strides))));
  return readScattered(source, builder.CreateGEP(emitter.memoryType(source),
                                                 emitter.scratchAt(buffer.offset), offsets));
}

llvm::Value *Lanes::fromMemory(Value tile, llvm::Value *bits) const {
  return emitter.memoryType(tile) == emitter.registerType(tile)
             ? bits
             : emitter.builder.CreateIsNotNull(bits);
}

llvm::Value *Lanes::readScattered(Value tile, llvm::Value *addresses) {
  llvm::Type *type = typeLike(addresses, emitter.memoryType(tile));
  return fromMemory(tile,
                    emitter.builder.CreateMaskedGather(type, addresses, llvm::Align(1), active,
                                                       llvm::Constant::getNullValue(type)));
}

llvm::Value *Lanes::read(const Element &element) {
  llvm::IRBuilder<> &builder = emitter.builder;
  const auto &[tile, position] = element;
  Buffer buffer = emitter.bufferOf(tile);
  Index distance = flatten(position, buffer.strides);
  llvm::Type *type = emitter.memoryType(tile);
  llvm::Value *address = builder.CreateGEP(type, emitter.scratchAt(buffer.offset), first(distance));
  auto load = [&](llvm::Value *from, int64_t length) {
    return builder.CreateAlignedLoad(llvm::FixedVectorType::get(type, length), from,
                                     llvm::Align(1));
  };

  int64_t step = laneStep(distance);
  int last = static_cast<int>(count) - 1;
  if (step == 0)
    return fromMemory(tile, builder.CreateLoad(type, address));
  if (step == 1)
    return fromMemory(tile, load(address, count));
  if (step == -1 && !active) {
    llvm::Value *rising = load(builder.CreateGEP(type, address, builder.getInt64(-last)), count);
    return fromMemory(tile,
                      shuffle(builder, rising, nullptr, count, [&](int i) { return last - i; }));
  }
  if (step > 0 && step <= MaxShuffledStep)
    return fromMemory(tile, shuffle(builder, load(address, count * step), nullptr, count,
                                    [&](int lane) { return lane * step; }));
  return readScattered(
      tile, builder.CreateGEP(type, address, laneNumbers(builder.getInt32Ty(), count, step)));
}

void Lanes::write(const Element &element, llvm::Value *bits) {
  llvm::IRBuilder<> &builder = emitter.builder;
  const auto &[tile, position] = element;
  Buffer buffer = emitter.bufferOf(tile);
  Index distance = flatten(position, buffer.strides);
  require(count <= 1 || laneStep(distance) == 1, "a nest's results have their lanes adjacent");
  llvm::Type *type = emitter.memoryType(tile);
  llvm::Value *address = builder.CreateGEP(type, emitter.scratchAt(buffer.offset), first(distance));
  bits = spread(bits);
  if (type != emitter.registerType(tile))
    bits = builder.CreateZExt(bits, typeLike(bits, type));
  // No other thread sees this memory, so a blend does for a masked store.
  if (active)
    bits = builder.CreateSelect(
        active, bits, builder.CreateAlignedLoad(bits->getType(), address, llvm::Align(1)));
  builder.CreateAlignedStore(bits, address, llvm::Align(1));
}

} // namespace despina::cpu::lower
