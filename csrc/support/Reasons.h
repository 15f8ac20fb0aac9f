// Reasons: why a fast path may decline, and what the kernel's author can do about it.
#pragma once

#include "support/Remark.h"

namespace despina::remedy {

inline constexpr std::string_view Align = "pad the rows so that 16 divides each stride, or promise "
                                          "an offset's alignment with tl.multiple_of";
inline constexpr std::string_view Enable = "take it out of DESPINA_DISABLE";
inline constexpr std::string_view MakeDense =
    "pass a tensor that is dense along one of the tile's axes";

} // namespace despina::remedy

namespace despina::reason {

// Dots.
inline constexpr Reason Float64{"float64", "the operands are float64",
                                "convert the operands to float32 or a narrower type"};
inline constexpr Reason IeeeFloat32{
    "ieee-float32", "float32 operands need input_precision=\"tf32\" to use tensor cores",
    "pass input_precision=\"tf32\" or \"tf32x3\" to tl.dot"};
inline constexpr Reason ShortK{"short-k", "K is shorter than 32 bytes",
                               "make the block along K at least 32 bytes long"};
inline constexpr Reason NotHopper{"not-hopper", "the target is not sm_90"};
inline constexpr Reason WgmmaDisabled{"wgmma-disabled", "wgmma is disabled", remedy::Enable};
inline constexpr Reason Tcgen05Disabled{
    "tcgen05-disabled", "tcgen05 is disabled, or has not passed its self-test on this GPU",
    "take it out of DESPINA_DISABLE, or run `despina doctor --self-test`"};
inline constexpr Reason ScalingDisabled{
    "scaling-disabled",
    "block-scaled instructions are disabled, or have not passed their self-test on this GPU",
    Tcgen05Disabled.remedy};
inline constexpr Reason NoScaledProducts{"no-scaled-products",
                                         "the target has no block-scaled instructions"};
inline constexpr Reason NoScaling{
    "no-scaling", "the operands are not both MXFP8, both MXFP4 or both NVFP4",
    "scale each 32 elements by an e8m0, or each 16 of e2m1 by an e4m3"};
inline constexpr Reason SmallScaledBlocks{
    "small-scaled-blocks", "a block is too small for the instruction, or is no power of two",
    "use blocks of at least 128 by 128, with at least four scales along K"};
inline constexpr Reason NoIntegerTcgen05{"no-integer-tcgen05",
                                         "this chip's tcgen05 does not multiply integers"};
inline constexpr Reason TooManyWarps{"too-many-warps", "num_warps is more than 16",
                                     "launch with num_warps=4 or 8"};
inline constexpr Reason NarrowResult{
    "narrow-result", "the result is smaller than 64 by 16",
    "use a block of at least 64 rows and 16 columns, or swap the operands"};
inline constexpr Reason TensorMemoryFull{"tensor-memory-full",
                                         "the tiles do not fit in tensor memory and shared memory",
                                         "use smaller blocks"};
inline constexpr Reason OwnsThreads{
    "owns-threads", "inline PTX in the kernel may keep threads from their tensor memory"};
inline constexpr Reason WaitsHoldingColumns{
    "waits-holding-columns",
    "the kernel may wait for a program that is itself waiting for tensor memory"};
inline constexpr Reason NotOnlyProducts{
    "not-only-products",
    "the dots are not all in one loop that multiplies a producer's tiles and starts from zero"};
inline constexpr Reason MmaDisabled{"mma-disabled", "mma is disabled", remedy::Enable};
inline constexpr Reason BatchAxis{"batch-axis", "the dot has a batch axis",
                                  "give each program one matrix of the batch"};
inline constexpr Reason NoWarpgroup{"no-warpgroup", "num_warps is less than 4",
                                    "launch with num_warps=4 or 8"};
inline constexpr Reason SmallResult{
    "small-result", "the result is smaller than 64 by 8",
    "use a block of at least 64 rows and 8 columns, or swap the operands"};
inline constexpr Reason SplitDisabled{"split-disabled", "tensor cores are disabled for it",
                                      remedy::Enable};
inline constexpr Reason PartsTooLarge{"parts-too-large",
                                      "the parts of the operands do not fit in shared memory",
                                      "use smaller blocks"};
inline constexpr Reason ShortSplitK{"short-split-k", "K is shorter than one instruction's",
                                    "make the block along K at least 16 elements long"};
inline constexpr Reason LowMaxnreg{"low-maxnreg", "maxnreg is too low",
                                   "raise maxnreg, or leave it out"};

// Loading ahead, by a producer or by the same warps.
inline constexpr Reason GeneralVariant{
    "general-variant", "this is the general variant, which assumes nothing about its arguments"};
inline constexpr Reason UnevenWarps{"uneven-warps", "num_warps is not 4 or 8",
                                    "launch with num_warps=4 or 8"};
inline constexpr Reason FixedRegisters{
    "fixed-registers", "maxnreg fixes the registers of all warps alike", "leave maxnreg out"};
inline constexpr Reason SeesBlock{"sees-block", "inline PTX can see the block's threads"};
inline constexpr Reason Asserts{"asserts", "it would read ahead of an assertion that may guard it"};
inline constexpr Reason Synchronizes{
    "synchronizes", "the kernel synchronises with other threads or programs",
    "remove its barriers and volatile loads, and give its atomics sem=\"relaxed\""};
inline constexpr Reason OneStage{
    "one-stage", "the loop has only one stage",
    "launch with num_stages=2 or more, and blocks so small that two fit"};
inline constexpr Reason LoneConsumer{
    "lone-consumer", "it would leave one warpgroup on each SM",
    "launch with num_warps=8 or smaller blocks, or insist with tl.range(warp_specialize=True)"};
inline constexpr Reason NoProducerRegisters{
    "no-producer-registers", "the accumulators leave too few registers for a producer's pointers",
    "use a smaller block for the result"};
inline constexpr Reason CostsOccupancy{"costs-occupancy",
                                       "a producer would take the registers of another program"};
inline constexpr Reason WritesSource{
    "writes-source", "the kernel may write what it reads",
    "write the results through another argument than the one read"};
inline constexpr Reason AddressNeedsTiles{
    "address-needs-tiles", "its address or its loop depends on more than address arithmetic",
    "compute its indices and the loop's bounds from scalars, without reducing a tile"};
inline constexpr Reason AddressNeedsResults{"address-needs-results",
                                            "its address depends on the loop's results",
                                            "compute the address from the loop's index alone"};
inline constexpr Reason NarrowCopy{
    "narrow-copy", "it is not known to read 4 aligned bytes at a time, as cp.async must",
    remedy::Align};
inline constexpr Reason Conditional{"conditional", "it is under a condition"};
inline constexpr Reason NotStrided{"not-strided", "this load is not a strided block"};
inline constexpr Reason NothingToProduce{"nothing-to-produce",
                                         "no load in the loop reads a strided block"};

// Strided blocks and tensor maps.
inline constexpr Reason Volatile{"volatile", "it is volatile"};
inline constexpr Reason NotAffine{"not-affine", "its address is not a stride times each index",
                                  "address it as base + row * stride + column"};
inline constexpr Reason LookedUp{"looked-up", "its indices are loaded"};
inline constexpr Reason IntricateAddress{"intricate-address", "its address is too intricate"};
inline constexpr Reason IntricateMask{"intricate-mask", "its mask is too intricate"};
inline constexpr Reason MaskNotBounds{
    "mask-not-bounds", "its mask is not a bound on each index",
    "mask only with bounds, as in (row < M) & (column < N), and apply the rest with tl.where"};
inline constexpr Reason TwoBounds{"two-bounds", "it has two bounds on one index",
                                  "combine them into one bound, outside the kernel"};
inline constexpr Reason WrappedIndex{"wrapped-index",
                                     "an index wraps around, and the wrapped elements may be used",
                                     "mask the index with a bound, in place of `%`"};
inline constexpr Reason LoadedOffsets{"loaded-offsets",
                                      "its offsets depend on loaded values, and might overflow",
                                      "convert the loaded value with .to(tl.int64)"};
inline constexpr Reason LoadedStart{"loaded-start",
                                    "its mask counts from a loaded value, and might overflow",
                                    "count from zero, as in i < end - start"};
inline constexpr Reason VaryingStride{"varying-stride",
                                      "a stride differs between programs, or is loaded"};
inline constexpr Reason VaryingExtent{"varying-extent",
                                      "an extent differs between programs, or is loaded"};
inline constexpr Reason NegativeStart{"negative-start", "it may start at a negative coordinate",
                                      "add `index >= 0` to the mask"};
inline constexpr Reason PadsWithNan{"pads-with-nan", "it pads with NaN",
                                    "pad with zeros, and put in NaN with tl.where"};
inline constexpr Reason TooManyAxes{"too-many-axes", "it needs more than five axes",
                                    "use a tile of lower rank"};
inline constexpr Reason BeyondTma{"beyond-tma", "an extent or a stride is out of TMA's range"};
inline constexpr Reason NoDenseAxis{
    "no-dense-axis", "no axis is known to have a stride of one element", remedy::MakeDense};
inline constexpr Reason UnalignedRowStart{
    "unaligned-row-start", "its rows are not known to start at multiples of 16 bytes",
    remedy::Align};
inline constexpr Reason UnalignedRowEnd{
    "unaligned-row-end", "its rows are not known to end at multiples of 16 bytes", remedy::Align};
inline constexpr Reason UnalignedStride{
    "unaligned-stride", "a stride is not known to be a multiple of 16 bytes", remedy::Align};
inline constexpr Reason UnalignedBase{
    "unaligned-base", "its base is not known to be a multiple of 16 bytes", remedy::Align};
inline constexpr Reason UnalignedTensor{
    "unaligned-tensor", "its tensor is not known to start at a multiple of 16 bytes",
    remedy::Align};
inline constexpr Reason ShortRows{"short-rows", "its rows are shorter than 16 bytes",
                                  "make the block at least 16 bytes long in its dense axis"};
inline constexpr Reason RaggedBoxes{"ragged-boxes",
                                    "whole TMA copies would read past the end of its tile"};
inline constexpr Reason AccessedLater{
    "accessed-later", "the kernel reads memory after it, or may write the same tensor elsewhere"};
inline constexpr Reason StoredByColumns{"stored-by-columns", "its rows are not dense"};
inline constexpr Reason UnevenAddresses{"uneven-addresses",
                                        "its addresses are not known to be evenly spaced"};

// Loops.
inline constexpr Reason NotCounted{"not-counted", "it is not a 'for' loop",
                                   "write it as a `for` over a range"};
inline constexpr Reason ExitNeedsResults{"exit-needs-results",
                                         "whether it leaves depends on its results"};
inline constexpr Reason ExitNeedsMemory{
    "exit-needs-memory", "whether it leaves depends on memory, and it writes or synchronises"};
inline constexpr Reason ExitNeedsGuardedLoads{
    "exit-needs-guarded-loads", "whether it leaves depends on loads that an assertion may guard"};
inline constexpr Reason MayPipeline{"may-pipeline", "it has a dot or num_stages"};
inline constexpr Reason LongBody{"long-body", "its body is too long"};
inline constexpr Reason NoProducer{"no-producer", "each inner loop starts its loads afresh"};

// Shared memory and persistence.
inline constexpr Reason SharedMemoryFull{"shared-memory-full", "shared memory is too small",
                                         "use smaller blocks, or fewer stages"};
inline constexpr Reason SeesProgramNumber{
    "sees-program-number",
    "printing, assertions and inline PTX can see the hardware's own program number"};
inline constexpr Reason MayWait{"may-wait", "a while loop may wait for another program"};
inline constexpr Reason UnevenPrograms{"uneven-programs",
                                       "programs differ in their loops' lengths"};

} // namespace despina::reason
