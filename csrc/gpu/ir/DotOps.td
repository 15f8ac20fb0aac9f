// Dots, from the fastest to the most general.
include "gpu/ir/GpuBase.td"

class Gpu_DotOp<string mnemonic, list<Trait> traits>
    : Gpu_Op<mnemonic, !listconcat(traits, [AllTypesMatch<["acc", "result"]>])> {
  let results = (outs Tile_Tile:$result);
}

def Gpu_WgmmaOp : Gpu_DotOp<"wgmma", [MemoryEffects<!listconcat(Gpu_Reads, Gpu_Orders)>]> {
  let summary = "Starts a warpgroup's matmul, as one group";
  let description = [{
    Until a `gpu.wgmma_wait` retires it, the result may only be the accumulator of another
    `gpu.wgmma`, and the operands' registers and shared tiles must stay as they are. If it is
    `stepwise`, its first steps along K may start while the rest of `a` is still being computed.

    `controls` may be one `i1`: where that is false, it ignores `acc`. Or they may be three
    unsigned `i32` bounds, on M, N and K. Nothing observes the result's rows and columns from the
    first two on, and both operands are zero from the third on. Work past a bound may be left out.
  }];
  let arguments = (ins AnyTypeOf<[Tile_Tile, Gpu_SharedTile]>:$a, Gpu_SharedTile:$b,
                       Tile_Tile:$acc, Variadic<AnyTypeOf<[I1, I32]>>:$controls, UnitAttr:$stepwise);
  let builders = [OpBuilder<(ins "::mlir::Value":$a, "::mlir::Value":$b, "::mlir::Value":$acc,
                                 "bool":$stepwise), [{
    build($_builder, $_state, acc.getType(), a, b, acc, ::mlir::ValueRange(), stepwise);
  }]>];
  let extraClassDeclaration = [{
    enum class Bound : uint8_t { Rows, Columns, Depth };

    /// These are null if the op has no such control.
    ::mlir::Value getAccumulates();
    ::mlir::Value getBound(Bound bound);
    void setBound(Bound bound, ::mlir::Value value);
  }];
}

def Gpu_WgmmaWaitOp
    : Gpu_Op<"wgmma_wait", [AttrSizedOperandSegments, MemoryEffects<Gpu_Orders>]> {
  let summary = "Retires all but the newest `pending` of them, and releases their results";
  let description = [{ `held` names the rings that those read, to keep them alive. }];
  let arguments = (ins Variadic<Tile_Tile>:$values, Variadic<Gpu_TileRing>:$held, I32Attr:$pending);
  let results = (outs Variadic<Tile_Tile>:$results);
  let assemblyFormat = [{
    `(` $values `)` `held` `(` $held `)` attr-dict `:` functional-type(operands, results)
  }];
}

def Gpu_MmaOp : Gpu_DotOp<"mma", [Pure]> {
  let summary = "A matmul by `mma.sync`, with `scales` as for `tile.dot`";
  let arguments = (ins Tile_Tile:$a, Tile_Tile:$b, Tile_Tile:$acc, Variadic<Tile_Tile>:$scales);
  let builders = [OpBuilder<(ins "::mlir::Value":$a, "::mlir::Value":$b, "::mlir::Value":$acc), [{
    build($_builder, $_state, acc.getType(), a, b, acc, ::mlir::ValueRange());
  }]>];
}

def Gpu_FmaDotOp : Gpu_DotOp<"fma_dot", [MemoryEffects<Gpu_Reads>]> {
  let summary = "A matmul by scalar multiply-adds, for any shape and type";
  let arguments = (ins Gpu_SharedTile:$a, Gpu_SharedTile:$b, Tile_Tile:$acc);
}
