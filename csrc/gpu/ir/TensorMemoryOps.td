// Tensor memory, and the products that add up in it. (PTX ISA, "TensorCore 5th Generation Family
// Instructions".) Each op carries the `tcgen05.fence`s that order it with barriers and mbarriers.

include "gpu/ir/GpuBase.td"

def Gpu_TensorBufferType : TypeDef<Gpu_Dialect, "TensorBuffer"> {
  let mnemonic = "tensor_buffer";
  let summary = "tensor memory that holds a tile, or a ring of tiles";
  let description = [{
    A ring has one or more `stages`, and a single tile none. `places` gives the place of each bit
    of an element's number: see TensorMemory.h.

        !gpu.tensor_buffer<0, tensor<64x2xf32>, [1, 65536, 131072, 262144, 524288, 2097152, 4194304]>
  }];
  let parameters = (ins "unsigned":$stages, "::mlir::RankedTensorType":$tile,
                        ArrayRefParameter<"uint32_t">:$places);
  let assemblyFormat = "`<` $stages `,` $tile `,` ` ` `[` $places `]` `>`";
  let genVerifyDecl = 1;
  let genMnemonicAlias = 1;
  let extraClassDeclaration = [{
    TensorBufferType withStages(unsigned stages) const {
      return get(getContext(), stages, getTile(), getPlaces());
    }
    /// Of one stage.
    uint32_t getColumns() const;
  }];
}

class Gpu_TensorBufferWhere<string condition, string summary>
    : Type<And<[Gpu_TensorBufferType.predicate,
                CPred<"::llvm::cast<::despina::gpu::TensorBufferType>($_self)." # condition>]>,
           summary, "::despina::gpu::TensorBufferType">;

def Gpu_TensorTile : Gpu_TensorBufferWhere<"getStages() == 0", "one tile in tensor memory">;
def Gpu_TensorRing : Gpu_TensorBufferWhere<"getStages() > 0", "a ring in tensor memory">;

def Gpu_TensorMemory : Resource<"::despina::gpu::TensorMemory">;

def Gpu_TensorReserveOp
    : Gpu_Op<"tensor_reserve", [MemoryEffects<Gpu_Orders>, HasParent<"::mlir::func::FuncOp">]> {
  let summary = "Waits until the SM has `columns` for this block, and gives their address";
  let description = [{
    All the block's warps run it and meet in it, so it comes before `gpu.partitions`.
  }];
  let arguments = (ins I32Attr:$columns);
  let results = (outs I32:$result);
  let assemblyFormat = "$columns attr-dict";
}

def Gpu_TensorReleaseOp
    : Gpu_Op<"tensor_release", [MemoryEffects<Gpu_Orders>, HasParent<"::mlir::func::FuncOp">]> {
  let summary = "Gives a reservation back, once the kernel's own warps have met";
  let description = [{ They must know that every product, and every other partition, is done with it. }];
  let arguments = (ins I32:$reservation);
  let assemblyFormat = "$reservation attr-dict";
}

def Gpu_TensorAllocOp : Gpu_Op<"tensor_alloc", [MemoryEffects<[MemAlloc<Gpu_TensorMemory>]>]> {
  let summary = "Takes columns of the reservation, from here to their last use";
  let description = [{ `allocate-tensor-memory` supplies the reservation and the first column. }];
  let arguments = (ins Optional<I32>:$reservation, DefaultValuedAttr<I32Attr, "0">:$column);
  let results = (outs Gpu_TensorBufferType:$result);
  let builders = [OpBuilder<(ins "TensorBufferType":$type), [{
    build($_builder, $_state, type, ::mlir::Value(), 0);
  }]>];
  let assemblyFormat = "(`in` $reservation^)? attr-dict `:` qualified(type($result))";
}

def Gpu_TensorIndexOp : Gpu_Op<"tensor_index", [Pure, TypesMatchWith<
    "the result is a stage of the ring", "ring", "result",
    "::llvm::cast<::despina::gpu::TensorBufferType>($_self).withStages(0)">]> {
  let summary = "One tile of a ring";
  let arguments = (ins Gpu_TensorRing:$ring, I32:$index);
  let results = (outs Gpu_TensorTile:$result);
  let assemblyFormat = "$ring `[` $index `]` attr-dict `:` qualified(type($ring))";
}

def Gpu_TensorViewOp : Gpu_Op<"tensor_view", [Pure]> {
  let summary = "Some of a buffer's columns, from `column` on, as a buffer of any type";
  let arguments = (ins Gpu_TensorBufferType:$source, I32Attr:$column);
  let results = (outs Gpu_TensorBufferType:$result);
}

def Gpu_TensorLoadOp : Gpu_Op<"tensor_load", [MemoryEffects<[MemRead<Gpu_TensorMemory>]>]> {
  let summary = "Reads a tile into a layout in which each warp holds only its own lanes";
  let arguments = (ins Gpu_TensorTile:$source);
  let results = (outs Tile_Tile:$result);
}

def Gpu_TensorStoreOp : Gpu_Op<"tensor_store", [MemoryEffects<[MemWrite<Gpu_TensorMemory>]>]> {
  let summary = "Writes a tile from such a layout";
  let arguments = (ins Tile_Tile:$value, Gpu_TensorTile:$destination);
}

def Gpu_TensorMmaOp : Gpu_Op<"tensor_mma", [MemoryEffects<!listconcat(
    Gpu_Reads, Gpu_Orders, [MemRead<Gpu_TensorMemory>, MemWrite<Gpu_TensorMemory>])>]> {
  let summary = "Starts `acc = a @ b`, or `acc += a @ b` if it `accumulates`. One thread must run it";
  let description = [{
    Until a `gpu.tensor_commit` has arrived, the operands must stay as they are, and only a product
    of the same types may touch `acc`. `scales` are as for `tile.dot`.
  }];
  let arguments = (ins AnyTypeOf<[Gpu_SharedTile, Gpu_TensorTile]>:$a, Gpu_SharedTile:$b,
                       Gpu_TensorTile:$acc, I1:$accumulates, Variadic<Gpu_TensorTile>:$scales);
}

def Gpu_TensorCommitOp : Gpu_Op<"tensor_commit", [MemoryEffects<Gpu_Orders>]> {
  let summary = "Arrives once, when this thread's earlier products are done. One thread must run it";
  let arguments = (ins Gpu_Mbarriers:$mbarriers, I32:$index);
  let assemblyFormat = "$mbarriers `[` $index `]` attr-dict `:` qualified(type($mbarriers))";
}

def Gpu_TensorWaitOp : Gpu_Op<"tensor_wait", [MemoryEffects<Gpu_Orders>]> {
  let summary = "A `gpu.mbarrier_wait` for products. `held` names their buffers, to keep them alive";
  let arguments = (ins Gpu_Mbarriers:$mbarriers, I32:$index, I32:$parity,
                       Variadic<AnyTypeOf<[Gpu_TileRing, Gpu_TensorBufferType]>>:$held);
  let assemblyFormat = [{
    $mbarriers `[` $index `]` `parity` $parity attr-dict `:` qualified(type($mbarriers))
    (`held` $held^ `:` type($held))?
  }];
}
