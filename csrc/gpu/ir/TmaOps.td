// Tensor maps, and the copies that TMA makes through them.
//
// An op names its map in one of two ways. `map` is a number in the kernel's `gpu.tensor_maps`.
// Otherwise `described` is the map's address, typed as a pointer to its tensor, so that the
// analyses of tile IR see which tensor the op touches.
include "gpu/ir/GpuBase.td"

def Gpu_DescribeOp : Gpu_Op<"describe", [Pure, AllTypesMatch<["base", "result"]>]> {
  let summary = "A tensor map that `place-tensor-maps` has yet to give to the launcher or the GPU";
  let description = [{
    `sizes` has an `i32` extent for each axis, and then an `i64` stride in bytes for each but the
    innermost. The steps of `form` mean nothing.
  }];
  let arguments = (ins Tile_PointerType:$base, Variadic<AnySignlessInteger>:$sizes,
                       Gpu_TensorMapAttr:$form);
  let results = (outs Tile_PointerType:$result);
}

def Gpu_TensorMapAddressOp
    : Gpu_Op<"tensor_map_address", [Pure, AllTypesMatch<["base", "result"]>]> {
  let summary = "The address of one of the kernel's `gpu.tensor_maps`, which describes `base`";
  let arguments = (ins Tile_PointerType:$base, I32Attr:$map);
  let results = (outs Tile_PointerType:$result);
}

def Gpu_GlobalTableOp : Gpu_Op<"global_table", [Pure]> {
  let summary = "Global memory that all launches of the kernel share. It is zero when loaded";
  let arguments = (ins I32Attr:$bytes);
  let results = (outs Tile_PointerType:$result);
}

def Gpu_BuildTensorMapOp : Gpu_Op<"build_tensor_map", [
    MemoryEffects<Gpu_Orders>, AllTypesMatch<["base", "result"]>]> {
  let summary = "Has the partition's first warp write a tensor map to 128 bytes at `slot`";
  let description = [{
    Its other operands are those of `gpu.describe`. Other warps may use the map after a barrier.
  }];
  let arguments = (ins Tile_PointerType:$base, Tile_PointerType:$slot,
                       Variadic<AnySignlessInteger>:$sizes, Gpu_TensorMapAttr:$form);
  let results = (outs Tile_PointerType:$result);
}

def Gpu_PrefetchTensorMapOp : Gpu_OrderingOp<"prefetch_tensor_map"> {
  let summary = "Fetches a tensor map ahead of its first use";
  let arguments = (ins Optional<Tile_PointerType>:$described, DefaultValuedAttr<I32Attr, "0">:$map);
  let builders = [OpBuilder<(ins "uint32_t":$map), [{ build($_builder, $_state, nullptr, map); }]>];
  let assemblyFormat = "($described^ `:` qualified(type($described)))? attr-dict";
}

/// Coordinates run innermost first, and `axes` gives the map's axis for each axis of the tile. A
/// tile that is larger than the map's box takes several copies. `box` is that of a `described`
/// map. One thread must run the op.
class Gpu_TmaOp<string mnemonic, list<MemoryEffect> effects>
    : Gpu_Op<mnemonic, [AttrSizedOperandSegments, MemoryEffects<!listconcat(effects, Gpu_Orders)>]> {
  dag mapping = (ins DefaultValuedAttr<I32Attr, "0">:$map, DenseI32ArrayAttr:$axes,
                     OptionalAttr<DenseI32ArrayAttr>:$box);
  let extraClassDeclaration = [{
    /// The number of the first element of each box that it copies.
    llvm::SmallVector<uint32_t> getCorners();
    /// What a `gpu.mbarrier_expect` must announce for a load.
    uint32_t getBytes();
  }];
}

def Gpu_TmaLoadOp : Gpu_TmaOp<"tma_load", !listconcat([MemRead], Gpu_Writes)> {
  let summary = "Starts to fill a shared tile through a tensor map, and counts its bytes on an mbarrier";
  let description = [{
    With `multicast`, it fills the same tile and counts on the same mbarrier in each block of the
    cluster whose bit is set there.
  }];
  let arguments = !con((ins Gpu_SharedTile:$tile, Gpu_Mbarriers:$mbarriers, I32:$index,
                            Variadic<I32>:$coordinates, Optional<Tile_PointerType>:$described,
                            Optional<I32>:$multicast), mapping);
  let builders = [OpBuilder<(ins "::mlir::Value":$tile, "::mlir::Value":$mbarriers,
                                 "::mlir::Value":$index, "::mlir::ValueRange":$coordinates,
                                 "uint32_t":$map, "::llvm::ArrayRef<int32_t>":$axes), [{
    build($_builder, $_state, tile, mbarriers, index, coordinates, nullptr, nullptr, map, axes,
          nullptr);
  }]>];
  let assemblyFormat = [{
    $tile `at` `(` $coordinates `)` `on` $mbarriers `[` $index `]`
    (`through` $described^ `:` qualified(type($described)))? (`multicast` $multicast^)? attr-dict `:`
    qualified(type($tile)) `,` qualified(type($mbarriers))
  }];
}

def Gpu_TmaStoreOp : Gpu_TmaOp<"tma_store", !listconcat([MemWrite], Gpu_Reads)> {
  let summary = "Starts to write a shared tile through a tensor map, as one group";
  let description = [{
    With a `reduction`, it combines each element atomically with the one in global memory. The tile
    must stay as it is until a `gpu.tma_store_wait` retires the group.
  }];
  let arguments = !con((ins Gpu_SharedTile:$tile, Variadic<I32>:$coordinates,
                            Optional<Tile_PointerType>:$described,
                            OptionalAttr<Gpu_Reduction>:$reduction), mapping);
  let builders = [OpBuilder<(ins "::mlir::Value":$tile, "::mlir::ValueRange":$coordinates,
                                 "uint32_t":$map, "::llvm::ArrayRef<int32_t>":$axes), [{
    build($_builder, $_state, tile, coordinates, nullptr, nullptr, map, axes, nullptr);
  }]>];
  let assemblyFormat = [{
    ($reduction^)? $tile `at` `(` $coordinates `)`
    (`through` $described^ `:` qualified(type($described)))? attr-dict `:` qualified(type($tile))
  }];
}

def Gpu_TmaStoreWaitOp : Gpu_OrderingOp<"tma_store_wait"> {
  let summary = "Waits until all but this thread's newest `pending` stores have read their tiles";
  let description = [{ With `written`, it waits until they have written global memory too. }];
  let arguments = (ins I32Attr:$pending, UnitAttr:$written);
}
