// tcgen05.mma: one thread starts a whole product, into tensor memory (ISA 9.7.16.10).
#include "sim/instructions/SharedOperand.h"
#include "sim/instructions/Tcgen05.h"

namespace despina::sim {
namespace {

enum class Kind : uint8_t { F16, Tf32, F8f6f4, I8, MxF8f6f4, MxF4, MxF4NvF4 };

/// The fields of an instruction descriptor (ISA 9.7.16.4.2), which ptxas does not check.
struct Product {
  Product(uint32_t bits, Kind kind, unsigned groupSize, unsigned scalesPerRow);

  unsigned m, n, k;
  Type a, b, d, scale;
  bool transposesA, transposesB, negates, saturates;
  unsigned firstScaleOfA, firstScaleOfB; ///< bytes of a word
};

std::optional<Type> operandType(Kind kind, unsigned code) {
  if (kind == Kind::F16 && code < 2)
    return code ? bf16 : f16;
  if (kind == Kind::Tf32 && code == 2)
    return tf32;
  if (kind == Kind::I8 && code < 2)
    return Type{code ? Type::Signed : Type::Unsigned, 8};
  if (kind >= Kind::MxF4 && code == 1)
    return e2m1;
  if (kind == Kind::F8f6f4 || kind == Kind::MxF8f6f4)
    return Type::named(std::array{"e4m3", "e5m2", "", "e2m3", "e3m2", "e2m1", "", ""}[code]);
  return std::nullopt;
}

Product::Product(uint32_t bits, Kind kind, unsigned groupSize, unsigned scalesPerRow) {
  const auto field = [&](unsigned first, unsigned width) {
    return unsigned(bits >> first & lowBits(width));
  };
  const auto demand = [&](bool holds, const auto &...complaint) {
    if (!holds)
      violate(Check::IllegalInstruction, "the instruction descriptor ", Hex{bits}, " ",
              complaint...);
  };
  const bool isScaled = scalesPerRow, isInteger = kind == Kind::I8;
  const uint32_t reserved = isScaled ? 0x8700004b : isInteger ? 0xe0806040 : 0xe0800048;
  demand(!(bits & reserved), "has the reserved bits ", Hex{bits & reserved}, " set");
  demand(!field(2, 1), "is sparse, but the instruction is not");

  const std::optional<Type> left = operandType(kind, field(7, 3));
  const std::optional<Type> right = operandType(kind, field(10, 3));
  demand(left && right && (kind != Kind::F16 || left == right),
         "has operand types that this kind lacks");
  a = left.value_or(f16);
  b = right.value_or(f16);
  d = isScaled || field(4, 2) == 1 ? f32 : field(4, 2) ? s32 : f16;
  demand(isInteger ? field(4, 2) == 2 : d == f32 || (d == f16 && a != bf16 && a != tf32),
         "has a result type that these operands lack");

  transposesA = field(15, 1);
  transposesB = field(16, 1);
  demand(!(transposesA || transposesB) || kind < Kind::MxF4, "transposes 4-bit operands");
  demand(!(transposesA || transposesB) || kind != Kind::Tf32,
         "transposes tf32, which takes a swizzle that the simulator does not model");
  negates = field(13, 1) != field(14, 1);
  saturates = field(3, 1);

  m = field(24, 5) << 4;
  n = field(17, 6) << 3;
  k = kind >= Kind::MxF4 ? 64 : kind >= Kind::F8f6f4 ? 32 : depthBytes / a.bytes();
  demand(m == 128 * groupSize || (m == 64 * groupSize && !isScaled), "has M = ", m);
  const bool isCoarse = (k == 32 && transposesB) || (isInteger && (n > 32 || groupSize == 2));
  const unsigned step = (isCoarse ? 16 : 8) * groupSize;
  demand(n && n <= 256 && n % step == 0, "has N = ", n, ", not a multiple of ", step, " up to 256");

  scale = field(23, 1) ? ue8m0 : ue4m3;
  firstScaleOfA = field(29, 2);
  firstScaleOfB = field(4, 2);
  if (!isScaled)
    return;
  demand(scale == ue8m0 || scalesPerRow == 4, "has e4m3 scales, which need blocks of 16");
  demand((firstScaleOfA | firstScaleOfB) % scalesPerRow == 0,
         "starts its scales at a byte that is no multiple of ", scalesPerRow);
}

using Row = std::array<double, TensorCore::maxDepth>;

class Multiplication {
public:
  explicit Multiplication(Decoder &decoder);
  void run(Warp &warp) const;

private:
  /// One block's part of the product, as far as one quarter of its lanes computes it.
  struct Quarter {
    Block &block;
    unsigned index;
    LaneMask lanes;
  };

  std::vector<Row> readShared(Warp &warp, Block &block, Source descriptor, Type type,
                              bool transposes, unsigned count) const;
  std::vector<Row> readTensorA(Warp &warp, const Product &product, const Quarter &quarter) const;
  void applyScales(Warp &warp, const Product &product, const Quarter &quarter, std::span<Row> rows,
                   const Address &operand, unsigned firstItem, unsigned firstByte) const;
  void accumulate(Warp &warp, const Product &product, const Quarter &quarter,
                  std::span<const Row> a, std::span<const Row> b) const;

  unsigned groupSize;
  Kind kind;
  unsigned scalesPerRow = 0;
  Address result, tensorA, scalesOfA, scalesOfB;
  Source descriptorOfA, descriptorOfB, instruction, accumulates;
  std::vector<Source> disabledLanes;
  double weightOfOld = 1;
};

Multiplication::Multiplication(Decoder &decoder)
    : groupSize(takeGroupSize(decoder)),
      kind(Kind(decoder.choose({"kind::f16", "kind::tf32", "kind::f8f6f4", "kind::i8",
                                "kind::mxf8f6f4", "kind::mxf4", "kind::mxf4nvf4"}))),
      result(tensorOperand(decoder, 0)), descriptorOfB(decoder.source(2, u64)),
      instruction(decoder.source(3, u32)) {
  if (kind == Kind::I8 && (decoder.module.arch == 103 || decoder.module.servesFamily))
    decoder.reject("kind::i8 needs the target sm_100a");
  if (decoder.operand(1).kind == Operand::Address)
    tensorA = tensorOperand(decoder, 1);
  else
    descriptorOfA = decoder.source(1, u64);
  size_t position = 4;
  if (kind >= Kind::MxF8f6f4) {
    scalesPerRow = takeScalesPerRow(decoder, unsigned(kind) - unsigned(Kind::MxF8f6f4));
    scalesOfA = tensorOperand(decoder, position++);
    scalesOfB = tensorOperand(decoder, position++);
  } else if (decoder.operand(position).kind == Operand::List) {
    disabledLanes = decoder.sources(decoder.operand(position++), u32, 4 * size_t{groupSize});
  }
  accumulates = decoder.source(position++, pred);
  if (kind <= Kind::Tf32 && position < decoder.operandCount())
    weightOfOld = 1.0 / (1 << (decoder.immediate(position) & 15));
}

std::vector<Row> Multiplication::readShared(Warp &warp, Block &block, Source descriptor, Type type,
                                            bool transposes, unsigned count) const {
  std::vector<Row> rows(count);
  const SharedOperand operand{MatrixDescriptor::ofTcgen05(warp.read(descriptor, warp.lane)), type,
                              transposes, kind == Kind::F8f6f4 || kind == Kind::MxF8f6f4};
  operand.read(
      0, count, [&](uint32_t offset) { return fetchForTensorOp(warp, block, offset); },
      [&](unsigned mn, unsigned k, double value) { rows[mn][k] = value; });
  return rows;
}

/// A row of A lies in the lane of its row of the result, packed into 8 columns.
std::vector<Row> Multiplication::readTensorA(Warp &warp, const Product &product,
                                             const Quarter &quarter) const {
  const TensorAddress from = resolveTensor(warp, tensorA);
  if (product.transposesA)
    violate(Check::IllegalInstruction, "an A in tensor memory cannot be transposed");
  if (from.lane != resolveTensor(warp, result).lane)
    violate(Check::TensorMemory, "A and the accumulator must start in the same lane");
  TensorMemory &memory = quarter.block.tensorMemory;
  memory.access(warp, quarter.index, quarter.lanes, from.column, depthBytes / sizeof(uint32_t),
                {Stream::TensorOp, false, true});
  const Type type = kind < Kind::MxF4 ? product.a.inByte() : product.a;
  std::vector<Row> rows(std::popcount(quarter.lanes));
  for (unsigned row = 0; row < rows.size(); ++row) {
    const uint32_t *words = memory.lane(quarter.index * warpSize + from.lane + row) + from.column;
    for (unsigned k = 0; k < product.k; ++k)
      rows[row][k] = TensorCore::valueOf(words[k * type.bits / 32] >> k * type.bits % 32, type);
  }
  return rows;
}

/// The scales of row or column i are bytes of the word in lane i % 32 and column i / 32. Each
/// quarter reads its own copy of them (ISA 9.7.16.10.7.2).
void Multiplication::applyScales(Warp &warp, const Product &product, const Quarter &quarter,
                                 std::span<Row> rows, const Address &operand, unsigned firstItem,
                                 unsigned firstByte) const {
  const TensorAddress from = resolveTensor(warp, operand);
  if (from.lane)
    violate(Check::TensorMemory, "scales must start at lane 0, not ", from.lane);
  TensorMemory &memory = quarter.block.tensorMemory;
  const unsigned run = product.k / scalesPerRow;
  for (unsigned item = 0; item < rows.size(); ++item) {
    const unsigned column = from.column + (firstItem + item) / warpSize;
    if (item % warpSize == 0)
      memory.access(warp, quarter.index, lowBits(rows.size() - item), column, 1,
                    {Stream::TensorOp, false, true});
    const uint32_t word = memory.lane(quarter.index * warpSize + item % warpSize)[column];
    for (unsigned group = 0; group < scalesPerRow; ++group) {
      const double scale = toDouble(word >> 8 * (firstByte + group), product.scale);
      for (double &value : std::span(rows[item]).subspan(size_t{group} * run, run))
        value *= scale;
    }
  }
}

void Multiplication::accumulate(Warp &warp, const Product &product, const Quarter &quarter,
                                std::span<const Row> a, std::span<const Row> b) const {
  const TensorAddress to = resolveTensor(warp, result);
  const bool adds = warp.read(accumulates, warp.lane);
  LaneMask lanes = quarter.lanes;
  if (!disabledLanes.empty())
    lanes &=
        ~warp.read(disabledLanes[quarter.block.rank % groupSize * 4 + quarter.index], warp.lane);
  const uint64_t pipeline =
      (uint64_t{product.m << 16 | product.n} << 32) | to.lane << 16 | to.column;
  TensorMemory &memory = quarter.block.tensorMemory;
  memory.access(warp, quarter.index, lanes, to.column, b.size(),
                {Stream::TensorOp, true, adds, pipeline});

  constexpr unsigned strip = 8;
  const double sign = product.negates ? -1 : 1;
  for (unsigned first = 0; first < b.size(); first += strip) {
    double columns[TensorCore::maxDepth][strip];
    for (unsigned k = 0; k < product.k; ++k)
      for (unsigned at = 0; at < strip; ++at)
        columns[k][at] = b[first + at][k];
    for (unsigned row = 0; row < a.size(); ++row) {
      if (!(lanes >> (to.lane + row) & 1))
        continue;
      double sums[strip] = {};
      for (unsigned k = 0; k < product.k; ++k)
        for (unsigned at = 0; at < strip; ++at)
          sums[at] += a[row][k] * columns[k][at];
      uint32_t *words = memory.lane(quarter.index * warpSize + to.lane + row) + to.column + first;
      for (unsigned at = 0; at < strip; ++at) {
        const double old = adds ? weightOfOld * TensorCore::valueOf(words[at], product.d) : 0;
        words[at] = TensorCore::bitsOf(old + sign * sums[at], product.d, product.saturates);
      }
    }
  }
}

/// The layouts of ISA 9.7.16.10.5. A block with 128 rows has one in each lane. A lone block with 64
/// has 16 in one half of each quarter. One of a pair with 64 has them twice, for each half of N.
void Multiplication::run(Warp &warp) const {
  const Product product(warp.read(instruction, warp.lane), kind, groupSize, scalesPerRow);
  const unsigned rows = product.m / groupSize, firstLane = resolveTensor(warp, result).lane;
  const bool usesHalves = rows == 64 && groupSize == 1, splitsColumns = rows == 64 && !usesHalves;
  if (firstLane && (firstLane != 16 || !usesHalves))
    violate(Check::TensorMemory, "an accumulator of ", product.m, " rows cannot start at lane ",
            firstLane);

  const std::vector<Block *> blocks = issueTensorOp(warp, groupSize);
  std::vector<Row> wholeB;
  for (Block *block : blocks)
    std::ranges::copy(readShared(warp, *block, descriptorOfB, product.b, product.transposesB,
                                 product.n / groupSize),
                      std::back_inserter(wholeB));
  const unsigned height = usesHalves ? 16 : warpSize, width = product.n >> splitsColumns;
  for (Block *block : blocks) {
    std::vector<Row> wholeA;
    if (descriptorOfA)
      wholeA = readShared(warp, *block, descriptorOfA, product.a, product.transposesA, rows);
    for (unsigned index = 0; index < TensorMemory::quarters; ++index) {
      const Quarter quarter{*block, index, LaneMask(lowBits(height) << firstLane)};
      const unsigned firstRow = index * height % rows;
      std::vector<Row> a =
          descriptorOfA ? std::vector(wholeA.begin() + firstRow, wholeA.begin() + firstRow + height)
                        : readTensorA(warp, product, quarter);
      std::span<const Row> b =
          std::span(wholeB).subspan(splitsColumns ? index / 2 * width : 0, width);
      std::vector<Row> scaledB;
      if (scalesPerRow) {
        scaledB = wholeB;
        applyScales(warp, product, quarter, a, scalesOfA, firstRow, product.firstScaleOfA);
        applyScales(warp, product, quarter, scaledB, scalesOfB, 0, product.firstScaleOfB);
        b = scaledB;
      }
      accumulate(warp, product, quarter, a, b);
    }
  }
}

} // namespace

Action decodeTcgen05Mma(Decoder &decoder) {
  return [multiplication = Multiplication(decoder)](Warp &warp, LaneMask active) {
    warp.forLanes(active, [&](unsigned) { multiplication.run(warp); });
  };
}

} // namespace despina::sim
