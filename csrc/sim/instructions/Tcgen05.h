// What the tcgen05 instructions share (ISA 9.7.16).
#pragma once

#include "sim/instructions/Decoder.h"
#include "sim/machine/Block.h"

namespace despina::sim {

/// Takes `.cta_group`, and returns its number of blocks.
unsigned takeGroupSize(Decoder &decoder);
/// An operand such as `[%r1 + 8]`, which is an address in tensor memory.
Address tensorOperand(Decoder &decoder, size_t position);
/// For the warp's current lane.
TensorAddress resolveTensor(const Warp &warp, const Address &operand);

/// Starts a product or a copy of the warp's current lane, and returns the blocks that it acts on.
std::vector<Block *> issueTensorOp(Warp &warp, unsigned groupSize);
/// The chunk at an offset in a block's shared memory, as that operation reads it.
const std::byte *fetchForTensorOp(Warp &warp, Block &block, uint32_t offset);

Action decodeTcgen05Mma(Decoder &decoder);

} // namespace despina::sim
