// gpu.convert_layout: by the shuffles of Shuffle.h, or through shared memory as Exchange.h plans.
#include "gpu/emit/ConvertLayout.h"

#include "gpu/emit/SharedTile.h"
#include "gpu/ir/SharedUse.h"
#include "gpu/layout/Padding.h"
#include "gpu/layout/Shuffle.h"

using namespace llvm;

namespace despina::gpu {

/// Swaps each register `r` with `r ^ swaps(thread)`. The elements of a `word` go together.
static void twist(Emitter &emitter, Registers &values, const Layout &layout, const LinearMap &swaps,
                  const LinearMap &word) {
  auto wordAt = [&](uint32_t first) {
    return emitter.pack(map_to_vector(seq(word.size()), [&](uint32_t position) {
      return values[layout.registerOf(first | word(position))];
    }));
  };
  auto setWord = [&](uint32_t first, const Registers &words) {
    for (auto [position, value] :
         enumerate(emitter.unpack(words, values[0]->getType(), word.size())))
      values[layout.registerOf(first | word(position))] = value;
  };
  for (auto [bit, swapped] : enumerate(swaps.images())) {
    Value *keeps = swapped ? emitter.threadLacks(1U << bit) : nullptr;
    for (unsigned index = 0; keeps && index < values.size(); ++index) {
      uint32_t first = layout.registers()(index);
      if (first & (swapped | word.outputMask()))
        continue;
      Registers low = wordAt(first), high = wordAt(first | swapped);
      for (auto [a, b] : zip_equal(low, high)) {
        Value *other = emitter.ir.CreateSelect(keeps, b, a);
        a = emitter.ir.CreateSelect(keeps, a, b);
        b = other;
      }
      setWord(first, low);
      setWord(first | swapped, high);
    }
  }
}

static Registers byShuffles(Emitter &emitter, ConvertLayoutOp op, const Shuffle &shuffle) {
  const Layout &from = layoutOf(op.getSource()), &to = layoutOf(op);
  Registers source = emitter.get(op.getSource()), result(to.numRegisters());
  twist(emitter, source, from, shuffle.twists.sending, shuffle.word);
  Value *firstLane = emitter.apply(shuffle.laneOfThread, emitter.thread());
  for (uint32_t round = 0; round < shuffle.sent.size(); ++round) {
    Registers values = map_to_vector<8>(seq(shuffle.word.size()), [&](uint32_t position) {
      return source[from.registerOf(shuffle.sent(round) | shuffle.word(position))];
    });
    if (uint32_t lanes = shuffle.laneOfRound(round); lanes || !shuffle.startsFromOwnLane()) {
      Registers words = emitter.pack(values);
      for (Value *&word : words)
        word = shuffle.startsFromOwnLane()
                   ? emitter.shuffleXor(word, lanes)
                   : emitter.shuffle(word, emitter.ir.CreateXor(firstLane, lanes));
      values = emitter.unpack(words, values[0]->getType(), values.size());
    }
    for (auto [position, value] : enumerate(values))
      result[to.registerOf(shuffle.received(round) | shuffle.word(position))] = value;
  }
  twist(emitter, result, to, shuffle.twists.receiving, shuffle.word);
  return result;
}

static Registers throughSharedMemory(Emitter &emitter, ConvertLayoutOp op) {
  const Layout &from = layoutOf(op.getSource()), &to = layoutOf(op);
  Exchange exchange = exchangeFor(op, emitter.options.target);
  SharedTile common(emitter, emitter.sharedAddress(op), exchange.offsets,
                    op.getType().getElementType());
  SharedTile scratch = exchange.withinWarps ? common.ofOwnWarp(exchange.areas) : common;
  auto wait = [&] { exchange.withinWarps ? ptx::syncWarp(emitter.ir) : emitter.barrier(); };

  Axes axes = axesOf(op);
  Registers source = emitter.get(op.getSource());
  Registers result(to.numRegisters(), Constant::getNullValue(source[0]->getType()));
  twist(emitter, source, from, exchange.twists.sending, {});
  for (uint32_t piece = 0; piece < exchange.sent.size(); ++piece) {
    auto element = [&](const Layout &layout, unsigned index) {
      return exchange.piece(layout.registers()(index));
    };
    // A twisted bit has either value, in one thread or another.
    auto isIdleInPiece = [&](uint32_t at) {
      return isIdle(axes, (exchange.sent(piece) & exchange.received(piece)) | exchange.piece(at));
    };
    if (isIdleInPiece(0))
      continue;
    Registers outgoing;
    for (unsigned index = 0; index < exchange.from.numRegisters(); ++index)
      outgoing.push_back(
          source[from.registerOf(exchange.sent(piece) | element(exchange.from, index))]);
    // A warp's own reads, of the previous piece or the previous iteration, must be over.
    if (piece > 0 || exchange.withinWarps)
      wait();
    scratch.store(exchange.from, outgoing, isIdleInPiece);
    wait();
    Registers incoming = scratch.skewed(exchange.skew(piece)).load(exchange.to, isIdleInPiece);
    for (auto [index, value] : enumerate(incoming))
      if (value)
        result[to.registerOf(exchange.received(piece) | element(exchange.to, index))] = value;
  }
  twist(emitter, result, to, exchange.twists.receiving, {});
  return result;
}

void emitConvertLayout(Emitter &emitter, ConvertLayoutOp op) {
  std::optional<Shuffle> shuffle;
  if (isShuffled(op))
    shuffle = planShuffle(layoutOf(op.getSource()), layoutOf(op), tile::elementBytes(op.getType()));
  emitter.set(op, shuffle ? byShuffles(emitter, op, *shuffle) : throughSharedMemory(emitter, op));
}

} // namespace despina::gpu
