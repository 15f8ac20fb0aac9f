// Tiles that leave registers by TMA, each warp's part on its own.
include "gpu/ir/GpuBase.td"

def Gpu_MappedWriteOp : Gpu_Op<"mapped_write", [MemoryEffects<[MemWrite]>]> {
  let summary = "A `tile.write` through a tensor map, until `stage-writes` gives it a ring";
  let description = [{
    The tile has two axes, which are the map's first two in reverse. `target` points into the
    tensor, for the analyses. If it `adds`, each element is a relaxed atomic addition.
  }];
  let arguments = (ins Tile_Tile:$value, Tile_PointerType:$target, Variadic<I32>:$coordinates,
                       I32Attr:$map, UnitAttr:$adds);
}

def Gpu_WarpStoreOp
    : Gpu_Op<"warp_store", [MemoryEffects<!listconcat([MemWrite], Gpu_Writes, Gpu_Orders)>]> {
  let summary = "Starts a `gpu.mapped_write`, with no barrier";
  let description = [{
    A stage of `ring` is one of the map's boxes, and each box of the tile must lie in one warp. The
    warps divide the stages among them. Each puts its boxes in its stages in turn, once TMA has read
    what was there, and has TMA store them.
  }];
  let arguments = (ins Tile_Tile:$value, Gpu_TileRing:$ring, Tile_PointerType:$target,
                       Variadic<I32>:$coordinates, I32Attr:$map, UnitAttr:$adds);
  let extraClassDeclaration = [{
    /// From an element of a box to that element of the first box in `tile`.
    static LinearMap boxIn(::mlir::RankedTensorType tile, ::mlir::RankedTensorType box);
    /// Whether each such box lies in one warp.
    static bool suits(::mlir::Value tile, ::mlir::RankedTensorType box);
  }];
}

def Gpu_WarpStoreWaitOp : Gpu_Op<"warp_store_wait", [MemoryEffects<Gpu_Orders>]> {
  let summary = "Waits until TMA has read this warp's stages, or until it has also `written` them";
  let arguments = (ins Gpu_TileRing:$ring, UnitAttr:$written);
  let hasVerifier = 0;
}
