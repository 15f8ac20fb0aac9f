#include "tile/analysis/Facts.h"

#include <llvm/Support/raw_ostream.h>

using namespace llvm;

namespace despina::tile {

unsigned indexBits(Shape shape) {
  unsigned bits = 0;
  for (int64_t extent : shape)
    bits += Log2_64_Ceil(extent);
  return bits;
}

Facts Facts::unknown(unsigned width, Shape shape) {
  return {width, {}, SmallVector<Stride, 0>(indexBits(shape)), anyInteger(width)};
}

Facts Facts::splat(const Facts &scalar, size_t indexBits) {
  Facts facts = scalar;
  facts.strides.assign(indexBits, {Congruence::exactly(0), 0});
  return facts;
}

Facts Facts::constant(unsigned width, int64_t value, size_t indexBits) {
  value = SignExtend64(value, width);
  return splat({width, Congruence::exactly(value), {}, {value, value}}, indexBits);
}

Facts Facts::iota(int64_t extent) {
  Facts facts{32, Congruence::exactly(0), {}, {0, extent - 1}};
  for (int64_t step = 1; step < extent; step *= 2)
    facts.strides.push_back({Congruence::exactly(step), static_cast<float>(step)});
  return facts;
}

ArrayRef<Stride> Facts::along(Shape shape, unsigned axis) const {
  return ArrayRef(strides).slice(indexBits(shape.drop_front(axis + 1)), indexBits(shape[axis]));
}

MutableArrayRef<Stride> Facts::along(Shape shape, unsigned axis) {
  return MutableArrayRef(strides).slice(indexBits(shape.drop_front(axis + 1)),
                                        indexBits(shape[axis]));
}

Congruence Facts::elements() const {
  Congruence all = origin;
  for (const Stride &stride : strides)
    all = all.limit(stride.change.zeros());
  return all;
}

std::optional<int64_t> Facts::asConstant() const {
  return range.low == range.high ? std::optional(range.low) : std::nullopt;
}

int64_t Facts::contiguity(Shape shape, unsigned axis, int64_t unit) const {
  int64_t length = 1;
  for (const Stride &stride : along(shape, axis)) {
    if (!stride.change.is(length * unit))
      break;
    length *= 2;
  }
  return length;
}

int64_t Facts::divisibility(Shape shape, unsigned axis, int64_t length) const {
  ArrayRef<Stride> withinRun = along(shape, axis).take_front(Log2_64(length));
  unsigned zeros = std::min(origin.zeros(), 62U);
  for (const Stride &stride : strides)
    if (&stride < withinRun.begin() || &stride >= withinRun.end())
      zeros = std::min(zeros, stride.change.zeros());
  return int64_t{1} << zeros;
}

bool Facts::provesSame(const Facts &other) const {
  auto same = [](const Stride &a, const Stride &b) { return a.change == b.change; };
  return origin == other.origin && range.low == other.range.low && range.high == other.range.high &&
         std::ranges::equal(strides, other.strides, same);
}

/// Checks one stride, whose index bit has the value `step` along an axis of `extent`. Elements
/// that are neighbours along that axis are `inner` apart.
static std::optional<size_t> checkStride(Congruence change, ArrayRef<uint64_t> cells, size_t step,
                                         size_t extent, size_t inner) {
  if (change.bits() == 0)
    return std::nullopt;
  uint64_t mask = maskTrailingOnes<uint64_t>(change.bits());
  auto expected = static_cast<uint64_t>(change.residue());
  for (size_t line = 0; line < cells.size(); line += extent * inner)
    for (size_t from = step; from < extent; from += 2 * step)
      for (size_t i = line + from * inner, end = line + std::min(from + step, extent) * inner;
           i < end; ++i)
        if (((cells[i] - cells[i - step * inner]) & mask) != expected)
          return i;
  return std::nullopt;
}

std::optional<size_t> Facts::findCounterexample(Shape shape, ArrayRef<uint64_t> cells) const {
  if (!origin.limit(width).admits(cells[0]))
    return 0;
  for (auto [index, cell] : enumerate(cells))
    if (int64_t value = SignExtend64(cell, width); value < range.low || value > range.high)
      return index;
  size_t inner = 1;
  for (unsigned axis = shape.size(); axis-- > 0; inner *= shape[axis])
    for (auto [bit, stride] : enumerate(along(shape, axis)))
      if (auto wrong =
              checkStride(stride.change.limit(width), cells, size_t{1} << bit, shape[axis], inner))
        return wrong;
  return std::nullopt;
}

static void print(raw_ostream &out, Congruence value) {
  if (value.bits() == 0)
    out << "?";
  else if (value.isExact())
    out << value.residue();
  else
    out << value.residue() << " mod " << (uint64_t{1} << value.bits());
}

std::string Facts::describe(Shape shape) const {
  std::string text;
  raw_string_ostream out(text);
  print(out << "origin ", origin);
  for (unsigned axis = 0; axis < shape.size(); ++axis) {
    out << (axis == 0 ? ", strides [" : " [");
    interleaveComma(along(shape, axis), out,
                    [&](const Stride &stride) { print(out, stride.change); });
    out << "]";
  }
  out << ", from " << range.low << " to " << range.high;
  return text;
}

} // namespace despina::tile
