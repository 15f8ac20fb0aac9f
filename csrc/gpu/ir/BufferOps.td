// Shared memory, and how threads fill it: from registers and by cp.async.
include "gpu/ir/GpuBase.td"

def Gpu_AllocOp : Gpu_Op<"alloc", [MemoryEffects<[MemAlloc<Gpu_SharedMemory>]>]> {
  let summary = "Reserves shared memory from here to the last use of any of its stages";
  let description = [{
    Whoever makes a `scheduled` ring also orders the accesses to it, so they need no barriers
    among themselves. With `stageBytes`, the rest of each stage is padding that nothing touches,
    and the next stage starts there. With an `alignment`, each stage follows the last directly.
  }];
  let arguments = (ins UnitAttr:$scheduled, OptionalAttr<I32Attr>:$stageBytes,
                       OptionalAttr<I32Attr>:$alignment);
  let results = (outs Gpu_Ring:$result);
  let builders = [OpBuilder<(ins "BufferType":$type, "bool":$scheduled), [{
    build($_builder, $_state, type, scheduled, nullptr, nullptr);
  }]>];
  let assemblyFormat = "attr-dict `:` qualified(type($result))";
}

def Gpu_IndexOp : Gpu_Op<"index", [Pure, TypesMatchWith<
    "the result is a stage of the ring", "ring", "result",
    "::llvm::cast<::despina::gpu::BufferType>($_self).withStages(0)">]> {
  let summary = "One tile of a ring";
  let arguments = (ins Gpu_TileRing:$ring, I32:$index);
  let results = (outs Gpu_SharedTile:$result);
  let assemblyFormat = "$ring `[` $index `]` attr-dict `:` qualified(type($ring))";
}

def Gpu_ViewOp : Gpu_Op<"view", [Pure]> {
  let summary = "The same bytes as a permuted or reshaped tile";
  let arguments = (ins Gpu_SharedTile:$source);
  let results = (outs Gpu_SharedTile:$result);
}

def Gpu_SubviewOp : Gpu_Op<"subview", [Pure]> {
  let summary = "The bytes from `offset` on, as a buffer of any type";
  let description = [{ That serves for a stage, a slice, another element type, or mbarriers. }];
  let arguments = (ins Gpu_BufferType:$source, I32:$offset);
  let results = (outs Gpu_BufferType:$result);
}

def Gpu_KeepAliveOp : Gpu_Op<"keep_alive", [MemoryEffects<Gpu_Orders>]> {
  let summary = "Does nothing, but counts as a use of its buffers";
  let arguments = (ins Variadic<Gpu_BufferType>:$buffers);
  let hasVerifier = 0;
}

def Gpu_SharedLoadOp : Gpu_Op<"shared_load", [MemoryEffects<Gpu_Reads>]> {
  let summary = "Reads a shared tile into any layout";
  let arguments = (ins Gpu_SharedTile:$source);
  let results = (outs Tile_Tile:$result);
}

def Gpu_SharedStoreOp : Gpu_Op<"shared_store", [MemoryEffects<Gpu_Writes>]> {
  let summary = "Writes a shared tile from any layout";
  let arguments = (ins Tile_Tile:$value, Gpu_SharedTile:$destination);
}

def Gpu_SharedGatherOp : Gpu_Op<"shared_gather", [MemoryEffects<Gpu_Reads>]> {
  let summary = "Reads the elements whose row-major numbers are `elements`, modulo their count";
  let arguments = (ins Tile_Tile:$elements, Gpu_SharedTile:$source);
  let results = (outs Tile_Tile:$result);
}

def Gpu_SharedScatterOp
    : Gpu_Op<"shared_scatter", [MemoryEffects<!listconcat(Gpu_Reads, Gpu_Writes)>]> {
  let summary = "Writes those elements where the mask is true; with a `kind`, atomically";
  let description = [{
    The `kind` is spelled as for `tile.atomic`. An atomic gives the old values, and its layout may
    hold no copies.
  }];
  let arguments = (ins Tile_Tile:$elements, Tile_Tile:$value, Tile_Tile:$mask,
                       Gpu_SharedTile:$destination, OptionalAttr<StrAttr>:$kind);
  let results = (outs Optional<Tile_Tile>:$result);
}

def Gpu_ProxyFenceOp : Gpu_OrderingOp<"proxy_fence"> {
  let summary = "Orders this thread's shared accesses before later ones by `wgmma` or TMA";
  let description = [{ With `cluster`, that includes its accesses to other blocks. }];
  let arguments = (ins UnitAttr:$cluster);
  let hasVerifier = 0;
}

def Gpu_AsyncCopyOp : Gpu_Op<"async_copy", [MemoryEffects<!listconcat([MemRead], Gpu_Writes)>]> {
  let summary = "Starts a `tile.load` into shared memory, if `enabled`; masked elements are zero";
  let arguments = (ins Tile_Tile:$pointers, Gpu_SharedTile:$destination, I1:$enabled,
                       Optional<Tile_Tile>:$mask);
}

def Gpu_AsyncCommitOp : Gpu_OrderingOp<"async_commit"> {
  let summary = "Closes a group of copies";
  let hasVerifier = 0;
}

def Gpu_AsyncWaitOp : Gpu_OrderingOp<"async_wait"> {
  let summary = "Waits for this thread's groups of copies, all but the newest `pending`";
  let arguments = (ins I32Attr:$pending);
}
