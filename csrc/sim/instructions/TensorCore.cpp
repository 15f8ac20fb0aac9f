#include "sim/instructions/TensorCore.h"

#include <cmath>

namespace despina::sim {

Action wholeWarp(Decoder &decoder, std::function<void(Warp &)> body) {
  decoder.expect({"sync", "aligned"});
  return [body = std::move(body)](Warp &warp, LaneMask active) {
    if (!warp.converge(active))
      return;
    if (active != allLanes)
      violate(Check::IllegalInstruction, "this needs all 32 lanes, but only ", Hex{active},
              " are alive");
    body(warp);
  };
}

unsigned takeScalesPerRow(Decoder &decoder, unsigned kind) {
  decoder.expect({"block_scale"});
  const unsigned usual = kind ? 2 : 1;
  const auto given =
      decoder.find({"scale_vec::1X", "scale_vec::2X", "scale_vec::4X", "block16", "block32"});
  const unsigned count = given ? std::array{1u, 2u, 4u, 4u, usual}[*given] : usual;
  if (kind == 2 ? !given || count == 1 : count != usual)
    decoder.reject("this kind of product does not have that many scales");
  return count;
}

double TensorCore::valueOf(uint64_t bits, Type type) {
  if (type == tf32)
    return truncateToTf32(std::bit_cast<float>(uint32_t(bits)));
  if (type.isFloat())
    return toDouble(bits, type);
  return int64_t(Source{noSlot, uint8_t(type.bits), type.isSigned()}.extract(bits));
}

/// Calls `visit(register, lane, part, value)` for every element of a fragment.
static void forElements(const Warp &warp, std::span<const Source> fragment, Type type, auto visit) {
  for (unsigned index = 0; index < fragment.size(); ++index)
    for (unsigned part = 0; part < TensorCore::perRegister(type); ++part)
      for (unsigned lane = 0; lane < warpSize; ++lane)
        visit(index, lane, part,
              TensorCore::valueOf(warp.registers[fragment[index].slot][lane] >> part * type.bits,
                                  type));
}

void TensorCore::loadA(const Warp &warp, std::span<const Source> fragment, Type type) {
  const unsigned parts = perRegister(type);
  forElements(warp, fragment, type,
              [&](unsigned index, unsigned lane, unsigned part, double value) {
                a[lane / 4 + 8 * (index % 2)][(lane % 4 + 4 * (index / 2)) * parts + part] = value;
              });
}

void TensorCore::loadB(const Warp &warp, std::span<const Source> fragment, Type type) {
  const unsigned parts = perRegister(type);
  forElements(warp, fragment, type,
              [&](unsigned index, unsigned lane, unsigned part, double value) {
                b[(lane % 4 + 4 * index) * parts + part][lane / 4] = value;
              });
}

static auto &accumulatorElement(auto &sums, unsigned element, unsigned lane) {
  return sums[lane / 4 + 8 * (element / 2 % 2)][2 * (lane % 4) + element % 2 + 8 * (element / 4)];
}

void TensorCore::loadAccumulator(const Warp &warp, std::span<const Source> fragment, Type type,
                                 LaneMask lanes) {
  const unsigned parts = perRegister(type);
  forElements(
      warp, fragment, type, [&](unsigned index, unsigned lane, unsigned part, double value) {
        accumulatorElement(sums, index * parts + part, lane) = lanes >> lane & 1 ? value : 0;
      });
}

void TensorCore::multiply(double scale) {
  constexpr unsigned strip = 8;
  for (unsigned row = 0; row < rows; ++row)
    for (unsigned first = 0; first < columns; first += strip) {
      double products[strip] = {};
      for (unsigned k = 0; k < depth; ++k)
        for (unsigned at = 0; at < strip; ++at)
          products[at] += a[row][k] * b[k][first + at];
      for (unsigned at = 0; at < strip; ++at)
        sums[row][first + at] += scale * products[at];
    }
}

/// Tensor cores round a sum toward zero, as an H100 shows; the ISA leaves it open.
static uint32_t truncatedSum(double sum) {
  const float nearest = sum;
  if (std::isnan(nearest))
    return INT32_MAX;
  return std::bit_cast<uint32_t>(nearest) -
         (std::isfinite(nearest) && std::fabs(nearest) > std::fabs(sum));
}

uint64_t TensorCore::bitsOf(double sum, Type type, bool saturates) {
  if (type == f32)
    return truncatedSum(sum);
  if (type.isFloat())
    return fromDouble(sum, type);
  return int64_t(saturates ? std::clamp<double>(sum, INT32_MIN, INT32_MAX) : sum);
}

void TensorCore::storeAccumulator(Warp &warp, std::span<const Slot> fragment, Type type,
                                  bool saturates) const {
  const unsigned parts = perRegister(type);
  for (unsigned index = 0; index < fragment.size(); ++index) {
    Lanes packed{};
    for (unsigned part = 0; part < parts; ++part)
      for (unsigned lane = 0; lane < warpSize; ++lane)
        packed[lane] |=
            bitsOf(accumulatorElement(sums, index * parts + part, lane), type, saturates)
            << part * type.bits;
    warp.write(fragment[index], packed, allLanes);
  }
}

} // namespace despina::sim
