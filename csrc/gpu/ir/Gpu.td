include "tile/ir/TileBase.td"

def Gpu_Dialect : Dialect {
  let name = "gpu";
  let cppNamespace = "::despina::gpu";
  let description = [{
    The decisions that map a kernel onto a GPU. A GPU kernel mixes these ops with those of the
    tile dialect, and every tile's type carries a `#gpu.layout`. Emission adds no decision of its
    own.

    All of a program's threads run every op, and scalars have one value in all of them.
  }];
  let useDefaultTypePrinterParser = 1;
  let useDefaultAttributePrinterParser = 1;
}

def Gpu_LayoutAttr : AttrDef<Gpu_Dialect, "Layout"> {
  let mnemonic = "layout";
  let summary = "which thread holds each element; see Layout.h";
  let parameters = (ins AttrParameter<"Layout", "", "const Layout &">:$value);
  let hasCustomAssemblyFormat = 1;
}

def Gpu_SharedType : TypeDef<Gpu_Dialect, "Shared"> {
  let mnemonic = "shared";
  let summary = "a tile in shared memory";
  let description = [{ `offsets` maps an element's number to its place, counted in elements. }];
  let parameters = (ins "::mlir::RankedTensorType":$tile,
                        TypeParameter<"LinearMap", "", "const LinearMap &">:$offsets);
  let hasCustomAssemblyFormat = 1;
  let extraClassDeclaration = [{
    uint32_t getBytes() const;
  }];
}

def Gpu_RingType : TypeDef<Gpu_Dialect, "Ring"> {
  let mnemonic = "ring";
  let summary = "shared tiles of one type, one per pipeline stage";
  let parameters = (ins "unsigned":$stages, "SharedType":$stage);
  let assemblyFormat = "`<` $stages `,` qualified($stage) `>`";
}

def Gpu_SignalsType : TypeDef<Gpu_Dialect, "Signals"> {
  let mnemonic = "signals";
  let summary = "mbarriers, one per pipeline stage";
  let parameters = (ins "unsigned":$stages);
  let assemblyFormat = "`<` $stages `>`";
}

let cppNamespace = "::despina::gpu" in
def Gpu_TurnStep : Tile_Enum<"TurnStep", ["Begin", "Take", "Pass", "End"]>;

class Gpu_Op<string mnemonic, list<Trait> traits = []> : Op<Gpu_Dialect, mnemonic, traits> {
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
}

// Registers and shared memory.

def Gpu_ConvertLayoutOp
    : Gpu_Op<"convert_layout", [Pure, SameOperandsAndResultElementType, SameOperandsAndResultShape]> {
  let summary = "The same tile in another layout";
  let arguments = (ins Tile_Tile:$source);
  let results = (outs Tile_Tile:$result);
}

def Gpu_PadOp : Gpu_Op<"pad", [Pure, SameOperandsAndResultElementType]> {
  let summary = "The same registers as a larger tile, which takes in some of the source's padding";
  let description = [{
    No extent passes the next power of two. The new elements are the scalar `fill`, or arbitrary.
  }];
  let arguments = (ins Tile_Tile:$source, Optional<AnyType>:$fill);
  let results = (outs Tile_Tile:$result);
}

def Gpu_AllocOp : Gpu_Op<"alloc", [MemoryEffects<[MemAlloc]>]> {
  let summary = "Reserves shared memory from here to the last use of any of its stages";
  let description = [{
    Whoever makes a `scheduled` ring also orders the accesses to it, so they need no barriers
    among themselves.
  }];
  let arguments = (ins UnitAttr:$scheduled);
  let results = (outs Gpu_RingType:$result);
}

def Gpu_StageOp : Gpu_Op<"stage", [Pure]> {
  let summary = "One tile of a ring";
  let arguments = (ins Gpu_RingType:$ring, I32:$index);
  let results = (outs Gpu_SharedType:$result);
}

def Gpu_ViewOp : Gpu_Op<"view", [Pure]> {
  let summary = "The same bytes as a permuted or reshaped tile";
  let arguments = (ins Gpu_SharedType:$source);
  let results = (outs Gpu_SharedType:$result);
}

def Gpu_SharedLoadOp : Gpu_Op<"shared_load", [MemoryEffects<[MemRead]>]> {
  let summary = "Reads a shared tile into any layout";
  let arguments = (ins Gpu_SharedType:$source);
  let results = (outs Tile_Tile:$result);
}

def Gpu_SharedStoreOp : Gpu_Op<"shared_store", [MemoryEffects<[MemWrite]>]> {
  let summary = "Writes a shared tile from any layout";
  let arguments = (ins Tile_Tile:$value, Gpu_SharedType:$destination);
}

def Gpu_ProxyFenceOp : Gpu_Op<"proxy_fence"> {
  let summary = "Orders this thread's shared accesses before later ones by `wgmma` or TMA";
}

def Gpu_PrefetchOp : Gpu_Op<"prefetch"> {
  let summary = "Asks L2 for what a `tile.load` would read, if `enabled`; it has no other effect";
  let arguments = (ins Tile_Tile:$pointers, I1:$enabled, Optional<Tile_Tile>:$mask);
}

// cp.async.

def Gpu_AsyncCopyOp : Gpu_Op<"async_copy", [MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "Starts a `tile.load` into shared memory, if `enabled`; masked elements are zero";
  let arguments = (ins Tile_Tile:$pointers, Gpu_SharedType:$destination, I1:$enabled,
                       Optional<Tile_Tile>:$mask);
}

def Gpu_AsyncCommitOp : Gpu_Op<"async_commit"> {
  let summary = "Closes a group of copies";
}

def Gpu_AsyncWaitOp : Gpu_Op<"async_wait"> {
  let summary = "Waits for this thread's groups of copies, all but the newest `pending`";
  let arguments = (ins I32Attr:$pending);
}

// Dots, from the fastest to the most general.

class Gpu_DotOp<string mnemonic, list<Trait> traits>
    : Gpu_Op<mnemonic, !listconcat(traits, [AllTypesMatch<["acc", "result"]>])> {
  let results = (outs Tile_Tile:$result);
}

def Gpu_WgmmaOp : Gpu_DotOp<"wgmma", [MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "Starts a warpgroup product, as one group";
  let description = [{
    Until a `gpu.wgmma_wait` retires it, the result may only be the accumulator of another
    `gpu.wgmma`, and the operands' registers and shared tiles must stay as they are. If it is
    `stepwise`, its first steps along K may start while the rest of `a` is still being computed.
  }];
  let arguments = (ins AnyTypeOf<[Tile_Tile, Gpu_SharedType]>:$a, Gpu_SharedType:$b,
                       Tile_Tile:$acc, UnitAttr:$stepwise);
}

def Gpu_WgmmaWaitOp : Gpu_Op<"wgmma_wait", [AttrSizedOperandSegments]> {
  let summary = "Retires all but the newest `pending` products, and releases their results";
  let description = [{ `held` names the rings that those products read, to keep them alive. }];
  let arguments = (ins Variadic<Tile_Tile>:$values, Variadic<AnyType>:$held, I32Attr:$pending);
  let results = (outs Variadic<Tile_Tile>:$results);
  let assemblyFormat = [{
    `(` $values `)` `held` `(` $held `)` attr-dict `:` functional-type(operands, results)
  }];
}

def Gpu_MmaOp : Gpu_DotOp<"mma", [Pure]> {
  let summary = "A product by `mma.sync`";
  let arguments = (ins Tile_Tile:$a, Tile_Tile:$b, Tile_Tile:$acc);
}

def Gpu_FmaDotOp : Gpu_DotOp<"fma_dot", [MemoryEffects<[MemRead]>]> {
  let summary = "A product by scalar multiply-adds, for any shape and type";
  let arguments = (ins Gpu_SharedType:$a, Gpu_SharedType:$b, Tile_Tile:$acc);
}

// A producer warp, TMA and mbarriers.

def Gpu_TmaReadOp : Gpu_Op<"tma_read", [MemoryEffects<[MemRead]>]> {
  let summary = "A `tile.read` through a tensor map, before it has been given to the producer";
  let arguments = (ins Variadic<I32>:$coordinates, I32Attr:$map, DenseI32ArrayAttr:$axes);
  let results = (outs Tile_Tile:$result);
  let extraClassDeclaration = [{
    /// The tile's axes in the order that TMA lays them out, fastest first.
    static llvm::SmallVector<int32_t, 4> orderOf(llvm::ArrayRef<int32_t> axes);
  }];
}

def Gpu_SpecializeOp : Gpu_Op<"specialize", [NoTerminator, SingleBlock, RecursiveMemoryEffects]> {
  let summary = "Runs `producer` on an extra warpgroup; the others carry on";
  let description = [{
    The producer holds address arithmetic, waits, TMA loads and asynchronous copies. Its tiles
    are spread over its four warps; with no copies, one thread runs it. It exits at the region's end.
    A register count of 0 leaves the allocation as it is.
  }];
  let arguments = (ins I32Attr:$producerRegisters, I32Attr:$consumerRegisters);
  let regions = (region SizedRegion<1>:$producer);
  let assemblyFormat = "attr-dict-with-keyword $producer";
}

def Gpu_SignalsOp : Gpu_Op<"signals"> {
  let summary = "Makes mbarriers whose phase ends after `arrivals`; precedes `gpu.specialize`";
  let arguments = (ins I32Attr:$arrivals);
  let results = (outs Gpu_SignalsType:$result);
}

def Gpu_SignalWaitOp : Gpu_Op<"signal_wait"> {
  let summary = "Waits until the phase of that parity has ended, and hands over `tiles`";
  let arguments = (ins Gpu_SignalsType:$signals, I32:$index, I32:$parity,
                       Variadic<Gpu_SharedType>:$tiles);
  let results = (outs Variadic<Gpu_SharedType>:$results);
}

def Gpu_SignalArriveOp : Gpu_Op<"signal_arrive"> {
  let summary = "Arrives once for each warp, if `enabled`, to give `tiles` back";
  let arguments = (ins Gpu_SignalsType:$signals, I32:$index, I1:$enabled,
                       Variadic<Gpu_SharedType>:$tiles);
}

def Gpu_AsyncArriveOp : Gpu_Op<"async_arrive"> {
  let summary = "Each thread arrives once the copies that it has started are done";
  let arguments = (ins Gpu_SignalsType:$signals, I32:$index);
}

def Gpu_TmaLoadOp : Gpu_Op<"tma_load"> {
  let summary = "Fills a shared tile through a tensor map, arriving with its bytes expected";
  let description = [{
    Coordinates run innermost first. `axes` gives the map's axis for each axis of the tile.
  }];
  let arguments = (ins Gpu_SharedType:$tile, Gpu_SignalsType:$signals, I32:$index,
                       Variadic<I32>:$coordinates, I32Attr:$map, DenseI32ArrayAttr:$axes);
}

def Gpu_TurnOp : Gpu_Op<"turn"> {
  let summary = "Two consumer warpgroups take turns on the tensor cores";
  let description = [{
    `begin` gives the first warpgroup the turn, and `end` takes back the last one passed. Between
    them, each warpgroup alternates `take` and `pass`.
  }];
  let arguments = (ins Gpu_TurnStep:$step);
  let assemblyFormat = "$step attr-dict";
}
