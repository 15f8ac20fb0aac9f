// Ops on tiles in registers.
include "gpu/ir/GpuBase.td"

def Gpu_PadOp : Gpu_Op<"pad", [Pure, SameOperandsAndResultElementType]> {
  let summary = "The same registers as a larger tile, which takes in some of the source's padding";
  let description = [{
    No extent passes the next power of two. The new elements are the scalar `fill`, or arbitrary.
  }];
  let arguments = (ins Tile_Tile:$source, Optional<AnyType>:$fill);
  let results = (outs Tile_Tile:$result);
}

def Gpu_MappedReadOp : Gpu_Op<"mapped_read", [MemoryEffects<[MemRead]>]> {
  let summary = "A `tile.read` through a tensor map; it exists only at the staged level";
  let description = [{ Its operands and attributes are those of `gpu.tma_load`. }];
  let arguments = (ins Variadic<I32>:$coordinates, I32Attr:$map, DenseI32ArrayAttr:$axes);
  let results = (outs Tile_Tile:$result);
  let extraClassDeclaration = [{
    /// The tile's axes in the order that TMA lays them out, fastest first.
    static llvm::SmallVector<int32_t, 4> orderOf(llvm::ArrayRef<int32_t> axes);
  }];
}

def Gpu_ConvertLayoutOp
    : Gpu_Op<"convert_layout", [Pure, SameOperandsAndResultElementType, SameOperandsAndResultShape]> {
  let summary = "The same tile in another layout";
  let arguments = (ins Tile_Tile:$source);
  let results = (outs Tile_Tile:$result);
}

def Gpu_PrefetchOp : Gpu_Op<"prefetch", [MemoryEffects<Gpu_Orders>]> {
  let summary = "Asks L2 for what a `tile.load` would read, if `enabled`";
  let arguments = (ins Tile_Tile:$pointers, I1:$enabled, Optional<Tile_Tile>:$mask);
}
