// The blocks of a cluster. The kernel's `gpu.cluster_blocks` says how many there are.
include "gpu/ir/GpuBase.td"

def Gpu_BlockRankOp : Gpu_Op<"block_rank", [Pure]> {
  let summary = "The number of the block in its cluster";
  let results = (outs I32:$result);
  let assemblyFormat = "attr-dict";
  let hasVerifier = 0;
}

def Gpu_ClusterBarrierOp : Gpu_OrderingOp<"cluster_barrier"> {
  let summary = "Waits for every thread of the cluster that has not exited";
  let description = [{
    It orders their memory accesses. If `relaxed`, it only publishes the mbarriers that were
    initialised before it.
  }];
  let arguments = (ins UnitAttr:$relaxed);
  let hasVerifier = 0;
}

def Gpu_ClusterLoadOp : Gpu_Op<"cluster_load", [MemoryEffects<Gpu_Reads>]> {
  let summary = "Reads elements of a shared tile from any block of the cluster";
  let description = [{
    Element `e` of the result, in block `b`, comes from the place `places(e) ^ shifts(b)`. The bits
    of a place are those of an element of `source`, and then those of a block's rank.
  }];
  let arguments = (ins Gpu_SharedTile:$source, DenseI32ArrayAttr:$places, DenseI32ArrayAttr:$shifts);
  let results = (outs Tile_Tile:$result);
}
