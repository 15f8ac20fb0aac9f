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

    If `control` is an `i1` that is false, it ignores `acc`. An `i32` is an unsigned count of
    elements along K, past which both operands are zero. The steps past it may be left out.
  }];
  let arguments = (ins AnyTypeOf<[Tile_Tile, Gpu_SharedTile]>:$a, Gpu_SharedTile:$b,
                       Tile_Tile:$acc, Optional<AnyTypeOf<[I1, I32]>>:$control, UnitAttr:$stepwise);
  let builders = [OpBuilder<(ins "::mlir::Value":$a, "::mlir::Value":$b, "::mlir::Value":$acc,
                                 "bool":$stepwise), [{
    build($_builder, $_state, acc.getType(), a, b, acc, nullptr, stepwise);
  }]>];
  let extraClassDeclaration = [{
    /// `control` in each of its meanings, or null.
    ::mlir::Value getAccumulates() { return controlOfWidth(1); }
    ::mlir::Value getDepth() { return controlOfWidth(32); }
    ::mlir::Value controlOfWidth(unsigned bits) {
      return getControl() && getControl().getType().isInteger(bits) ? getControl() : ::mlir::Value();
    }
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
