// Warp roles, and the barriers between them.
include "gpu/ir/GpuBase.td"

def Gpu_PartitionsOp : Gpu_Op<"partitions", [NoTerminator, SingleBlock, RecursiveMemoryEffects,
                                             HasParent<"::mlir::func::FuncOp">]> {
  let summary = "Runs each region on warps of its own; the kernel's own warps carry on";
  let description = [{
    The regions' warps follow the kernel's own, in order, and each region's start at a multiple of
    their number. All warps run what comes before this op, which may therefore only set things up,
    and they meet here. A region's warps exit at its end, and its tiles are spread over them.

    `registers`, if given, has what each thread gets from here on: first in the kernel's own
    warps, and then in each region's.
  }];
  let arguments = (ins DenseI32ArrayAttr:$warps, OptionalAttr<DenseI32ArrayAttr>:$registers);
  let regions = (region VariadicRegion<SizedRegion<1>>:$partitions);
  let assemblyFormat = "`warps` $warps (`registers` $registers^)? attr-dict-with-keyword $partitions";
}

def Gpu_ForkOp : Gpu_Op<"fork", [NoTerminator, SingleBlock, RecursiveMemoryEffects,
                                 AttrSizedOperandSegments]> {
  let summary = "Wakes worker warps to run its regions, until the `gpu.rejoin` that takes its result";
  let description = [{
    Unlike those of `gpu.partitions`, workers run nothing else. They wait from the kernel's start,
    so a fork may stand anywhere, and more than once. All that the kernel's own warps did before it
    is visible to them.

    `roles` names the kernel's own warps and then each region, for messages. `registers` is in the
    same order; 0 asks for an equal share of what the others leave.

    `isolate-roles` gives each region its first warp, in `starts`. A region may then use only the
    kernel's parameters, its allocations, and the scalars in `passed`, which travel through the
    `mailbox`.
  }];
  let arguments = (ins Optional<Gpu_BufferType>:$mailbox, Variadic<AnyType>:$passed,
                       DenseI32ArrayAttr:$warps, StrArrayAttr:$roles,
                       OptionalAttr<DenseI32ArrayAttr>:$registers,
                       OptionalAttr<DenseI32ArrayAttr>:$starts);
  let results = (outs NoneType:$result);
  let regions = (region VariadicRegion<SizedRegion<1>>:$workers);
  let assemblyFormat = [{
    `warps` $warps (`mailbox` $mailbox^ `:` qualified(type($mailbox)))?
    (`passing` $passed^ `:` type($passed))? attr-dict-with-keyword $workers
  }];
}

def Gpu_RejoinOp : Gpu_OrderingOp<"rejoin"> {
  let summary = "Waits for the workers of a fork in the same block, and sees all that they did";
  let arguments = (ins NoneType:$fork);
  let assemblyFormat = "$fork attr-dict";
}

def Gpu_OneThreadOp : Gpu_Op<"one_thread", [NoTerminator, SingleBlock, RecursiveMemoryEffects]> {
  let summary = "Runs its region in one thread of the partition";
  let description = [{
    That is the first thread, or one of the first warp that `elect.sync` picks. ptxas keeps an
    `elected` thread's values in uniform registers, which TMA reads.
  }];
  let arguments = (ins UnitAttr:$elected);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "(`elected` $elected^)? attr-dict-with-keyword $region";
  let hasVerifier = 0;
  let hasRegionVerifier = 1;
}

def Gpu_WarpIdOp : Gpu_Op<"warp_id", [Pure]> {
  let summary = "The number of the warp in its block; the one scalar that differs between warps";
  let results = (outs I32:$result);
  let assemblyFormat = "attr-dict";
}

def Gpu_GridWaitOp : Gpu_OrderingOp<"grid_wait"> {
  let summary = "Waits until the kernel before this one in its stream has ended";
  let description = [{
    One in the kernel's own block lets the launcher start the kernel early. Each partition then
    needs one before its first access to global memory.
  }];
  let hasVerifier = 0;
}

class Gpu_NamedBarrierOp<string mnemonic> : Gpu_OrderingOp<mnemonic> {
  let description = [{
    `threads` take part in all. Barrier 0 is the block's and 1 is that of the kernel's own warps.
    The other partitions have theirs from 15 downward.
  }];
  let arguments = (ins I32:$barrier, I32Attr:$threads, Optional<I1>:$enabled);
  let assemblyFormat = "$barrier `of` $threads (`if` $enabled^)? attr-dict";
}

def Gpu_BarrierSyncOp : Gpu_NamedBarrierOp<"barrier_sync"> {
  let summary = "Arrives at a named barrier, and waits for the others";
}

def Gpu_BarrierArriveOp : Gpu_NamedBarrierOp<"barrier_arrive"> {
  let summary = "Arrives at a named barrier, and carries on";
}

class Gpu_MbarrierOp<string mnemonic> : Gpu_Op<mnemonic, [MemoryEffects<Gpu_Orders>]>;

def Gpu_MbarrierInitOp : Gpu_MbarrierOp<"mbarrier_init"> {
  let summary = "Makes each phase of each mbarrier end after `arrivals`. One thread must run it";
  let arguments = (ins Gpu_Mbarriers:$mbarriers, I32Attr:$arrivals);
  let assemblyFormat = "$mbarriers `arrivals` $arrivals attr-dict `:` qualified(type($mbarriers))";
}

def Gpu_MbarrierInvalidateOp : Gpu_MbarrierOp<"mbarrier_invalidate"> {
  let summary = "Ends the mbarriers' use, so that they may be initialised again. One thread must run it";
  let arguments = (ins Gpu_Mbarriers:$mbarriers);
  let assemblyFormat = "$mbarriers attr-dict `:` qualified(type($mbarriers))";
  let hasVerifier = 0;
}

def Gpu_MbarrierExpectOp : Gpu_MbarrierOp<"mbarrier_expect"> {
  let summary = "Arrives once, and keeps the phase open for `bytes` of TMA. One thread must run it";
  let arguments = (ins Gpu_Mbarriers:$mbarriers, I32:$index, I32Attr:$bytes);
  let assemblyFormat = [{
    $mbarriers `[` $index `]` `bytes` $bytes attr-dict `:` qualified(type($mbarriers))
  }];
}

def Gpu_MbarrierWaitOp : Gpu_MbarrierOp<"mbarrier_wait"> {
  let summary = "Waits until the phase of that parity has ended, and hands over `tiles`";
  let arguments = (ins Gpu_Mbarriers:$mbarriers, I32:$index, I32:$parity,
                       Variadic<Gpu_SharedTile>:$tiles);
  let results = (outs Variadic<Gpu_SharedTile>:$results);
  let assemblyFormat = [{
    $mbarriers `[` $index `]` `parity` $parity attr-dict `:` qualified(type($mbarriers))
    (`for` $tiles^ `:` type($tiles) `->` type($results))?
  }];
}

def Gpu_MbarrierArriveOp : Gpu_MbarrierOp<"mbarrier_arrive"> {
  let summary = "Arrives once for each warp, if `enabled`, to hand `tiles` over";
  let arguments = (ins Gpu_Mbarriers:$mbarriers, I32:$index, I1:$enabled,
                       Variadic<Gpu_SharedTile>:$tiles);
  let assemblyFormat = [{
    $mbarriers `[` $index `]` `if` $enabled attr-dict `:` qualified(type($mbarriers))
    (`for` $tiles^ `:` type($tiles))?
  }];
}

def Gpu_MbarrierSignalOp : Gpu_MbarrierOp<"mbarrier_signal"> {
  let summary = "Arrives `count` times, in this or another `block`. One thread must run it";
  let description = [{ With `bytes`, it arrives once and expects them, as `gpu.mbarrier_expect` does. }];
  let arguments = (ins Gpu_Mbarriers:$mbarriers, I32:$index, Optional<I32>:$block,
                       DefaultValuedAttr<I32Attr, "1">:$count, OptionalAttr<I32Attr>:$bytes);
  let assemblyFormat = [{
    $mbarriers `[` $index `]` (`in` $block^)? attr-dict `:` qualified(type($mbarriers))
  }];
}

def Gpu_AsyncArriveOp : Gpu_MbarrierOp<"async_arrive"> {
  let summary = "Each thread arrives once the copies that it has started are done";
  let description = [{ If it is `uncounted`, the phase first waits for that many more arrivals. }];
  let arguments = (ins Gpu_Mbarriers:$mbarriers, I32:$index, UnitAttr:$uncounted);
  let assemblyFormat = "$mbarriers `[` $index `]` attr-dict `:` qualified(type($mbarriers))";
}
