#include "gpu/emit/ByteFields.h"

#include "gpu/emit/Packing.h"
#include "gpu/emit/ptx/Integers.h"

#include <mlir/IR/Matchers.h>

using namespace llvm;
namespace arith = mlir::arith;

namespace despina::gpu {
namespace {

constexpr int ByteBits = 8;

/// For each bit of a byte, the bit of the source that it copies.
using Bits = std::array<int, ByteBits>;
constexpr int ZeroBit = -1;

/// The number `(bits [start, start + width) of source) << scale`, less `offset`.
struct Field {
  mlir::Value source;
  int start = 0, width = 0, scale = 0;
  bool isSigned = false;
  int64_t offset = 0;

  int64_t signBit() const { return isSigned ? 1 << (width - 1) : 0; }
};

std::optional<int64_t> constantOperand(mlir::Operation *op) {
  APInt constant;
  if (!op || op->getNumOperands() != 2 ||
      !mlir::matchPattern(op->getOperand(1), mlir::m_ConstantInt(&constant)))
    return std::nullopt;
  return constant.getSExtValue();
}

/// Looks through the shifts and masks that made `value`, and leaves it at what they were given.
Bits traceBits(mlir::Value &value) {
  Bits bits{0, 1, 2, 3, 4, 5, 6, 7};
  for (mlir::Operation *op = value.getDefiningOp();; op = value.getDefiningOp()) {
    const std::optional<int64_t> constant = constantOperand(op);
    const bool shifts = constant && *constant >= 0 && *constant < ByteBits &&
                        isa<arith::ShLIOp, arith::ShRSIOp, arith::ShRUIOp>(op);
    if (!shifts && !(constant && isa<arith::AndIOp>(op)))
      return bits;
    const int by = int(*constant);
    for (int &bit : bits) {
      if (bit == ZeroBit)
        continue;
      if (isa<arith::AndIOp>(op))
        bit = by >> bit & 1 ? bit : ZeroBit;
      else if (isa<arith::ShLIOp>(op))
        bit = std::max(bit - by, ZeroBit);
      else
        bit = bit + by < ByteBits ? bit + by : isa<arith::ShRSIOp>(op) ? ByteBits - 1 : ZeroBit;
    }
    value = op->getOperand(0);
  }
}

std::optional<Field> fieldOf(mlir::Operation *conversion) {
  const bool readsSign = isa<arith::SIToFPOp>(conversion);
  Field field{conversion->getOperand(0)};
  mlir::Operation *last = field.source.getDefiningOp();
  if (std::optional<int64_t> constant = constantOperand(last);
      constant && readsSign && isa<arith::SubIOp, arith::AddIOp>(last)) {
    field.offset = isa<arith::SubIOp>(last) ? *constant : -*constant;
    field.source = last->getOperand(0);
  }

  const Bits bits = traceBits(field.source);
  while (field.scale < ByteBits - 1 && bits[field.scale] == ZeroBit)
    ++field.scale;
  field.start = bits[field.scale];
  int end = field.scale;
  while (end < ByteBits && bits[end] == field.start + end - field.scale)
    ++end;
  field.width = end - field.scale;
  field.isSigned = readsSign && bits.back() != ZeroBit;

  const int above = field.isSigned ? bits[end - 1] : ZeroBit;
  const bool isField = field.start != ZeroBit && std::all_of(bits.begin() + end, bits.end(),
                                                             [&](int bit) { return bit == above; });
  // Such a zero point cannot make the byte wrap round, and fits beside the float's leading bit.
  const bool offsetFits =
      field.offset == 0 ||
      (!field.isSigned && field.scale == 0 && field.offset > 0 && field.offset >> field.width == 0);
  return isField && offsetFits ? std::optional(field) : std::nullopt;
}

} // namespace

Registers convertByteFields(Emitter &emitter, mlir::Operation *conversion) {
  IRBuilder<> &ir = emitter.ir;
  Type *type = emitter.typeOf(conversion->getResult(0).getType());
  if (!type->is16bitFPTy() || !isTile(conversion->getResult(0)) ||
      tile::elementBits(conversion->getOperand(0).getType()) != ByteBits)
    return {};
  const std::optional<Field> field = fieldOf(conversion);
  const int fractionBits = type->getFPMantissaWidth() - 1;
  if (!field || field->width == ByteBits)
    return {};
  const int place = std::min(field->start, fractionBits - field->width);
  const double leading = std::ldexp(1.0, fractionBits + field->scale - place);
  const APFloat &planted = cast<ConstantFP>(ConstantFP::get(type, leading))->getValue();
  const Registers &bytes = emitter.get(field->source);
  if (planted.isInfinity() || !all_of(bytes, [](Value *byte) { return partOf(byte).vector; }))
    return {};

  auto twice = [](uint64_t half) { return uint32_t(half * 0x10001); };
  auto *pairType = FixedVectorType::get(type, 2);
  const uint32_t mask = twice(((1 << field->width) - 1) << place);
  const uint32_t flips = twice(planted.bitcastToAPInt().getZExtValue() | field->signBit() << place);
  Value *excess = ConstantFP::get(
      pairType, leading + double((field->signBit() << field->scale) + field->offset));
  DenseMap<std::pair<Value *, unsigned>, Registers> pairs;
  return map_to_vector(bytes, [&](Value *byte) {
    const auto [word, index] = partOf(byte);
    Registers &pair = pairs[{word, index / 2}];
    if (pair.empty()) {
      Value *apart =
          emitter.permuteBytes(asWord(ir, word), ir.getInt32(0), index & 2 ? 0x4342 : 0x4140);
      Value *bits = ptx::maskAndFlip(ir, ir.CreateLShr(apart, field->start - place), mask, flips);
      Value *floats = ir.CreateBitCast(bits, pairType);
      pair = emitter.unpack(asWord(ir, ir.CreateFSub(floats, excess)), type, 2);
    }
    return pair[index % 2];
  });
}

} // namespace despina::gpu
