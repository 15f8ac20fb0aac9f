// Shared memory, and the three ways to fill it: from registers, by cp.async and by TMA.
include "gpu/ir/GpuBase.td"

def Gpu_AllocOp : Gpu_Op<"alloc", [MemoryEffects<[MemAlloc<Gpu_SharedMemory>]>]> {
  let summary = "Reserves shared memory from here to the last use of any of its stages";
  let description = [{
    Whoever makes a `scheduled` ring also orders the accesses to it, so they need no barriers
    among themselves. With `stageBytes`, the rest of each stage is padding that nothing touches,
    and the next stage starts there.
  }];
  let arguments = (ins UnitAttr:$scheduled, OptionalAttr<I32Attr>:$stageBytes);
  let results = (outs Gpu_Ring:$result);
  let builders = [OpBuilder<(ins "BufferType":$type, "bool":$scheduled), [{
    build($_builder, $_state, type, scheduled, nullptr);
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

def Gpu_SharedLoadOp : Gpu_Op<"shared_load", [MemoryEffects<Gpu_Reads>]> {
  let summary = "Reads a shared tile into any layout";
  let arguments = (ins Gpu_SharedTile:$source);
  let results = (outs Tile_Tile:$result);
}

def Gpu_SharedStoreOp : Gpu_Op<"shared_store", [MemoryEffects<Gpu_Writes>]> {
  let summary = "Writes a shared tile from any layout";
  let arguments = (ins Tile_Tile:$value, Gpu_SharedTile:$destination);
}

def Gpu_ProxyFenceOp : Gpu_OrderingOp<"proxy_fence"> {
  let summary = "Orders this thread's shared accesses before later ones by `wgmma` or TMA";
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

def Gpu_PrefetchTensorMapOp : Gpu_OrderingOp<"prefetch_tensor_map"> {
  let summary = "Fetches a tensor map, by its number, ahead of its first use";
  let arguments = (ins I32Attr:$map);
}

def Gpu_TmaLoadOp
    : Gpu_Op<"tma_load", [MemoryEffects<!listconcat([MemRead], Gpu_Writes, Gpu_Orders)>]> {
  let summary = "Starts to fill a shared tile through a tensor map, and counts its bytes on an mbarrier";
  let description = [{
    `map` is a number in the kernel's `gpu.tensor_maps`. Coordinates run innermost first, and
    `axes` gives the map's axis for each axis of the tile. A tile that is larger than the map's box
    takes several copies. One thread must run it.
  }];
  let arguments = (ins Gpu_SharedTile:$tile, Gpu_Mbarriers:$mbarriers, I32:$index,
                       Variadic<I32>:$coordinates, I32Attr:$map, DenseI32ArrayAttr:$axes);
  let assemblyFormat = [{
    $tile `at` `(` $coordinates `)` `on` $mbarriers `[` $index `]` attr-dict `:`
    qualified(type($tile)) `,` qualified(type($mbarriers))
  }];
  let extraClassDeclaration = [{
    /// The number of the first element of each box that it copies.
    llvm::SmallVector<uint32_t> getCorners();
    /// What a `gpu.mbarrier_expect` must announce for it.
    uint32_t getBytes();
  }];
}
