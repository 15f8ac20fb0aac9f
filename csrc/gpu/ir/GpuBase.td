#ifndef GPU_BASE
#define GPU_BASE

include "mlir/IR/OpAsmInterface.td"
include "tile/ir/TileBase.td"

def Gpu_Dialect : Dialect {
  let name = "gpu";
  let cppNamespace = "::despina::gpu";
  let description = [{
    The decisions that map a kernel onto a GPU. A kernel stays one `func.func` of tile ops, so that
    their analyses serve every level, and it goes through two levels of this dialect:

    - **Staged.** Each load that runs ahead has a `gpu.channel`, and each dot a `gpu.instruction`.
      There is no layout, shared memory or synchronisation yet.
    - **Explicit.** Every tile's type has a `#gpu.layout`, and buffers, mbarriers, waits and warp
      roles are ops. Emission adds no decision of its own, and reads nothing but the IR.

    All the threads of a partition run every op in it, and scalars have one value in all of them.
    Attributes.h lists the attributes that this dialect puts on the ops of others.
  }];
  let useDefaultTypePrinterParser = 1;
  let useDefaultAttributePrinterParser = 1;
  let hasOperationAttrVerify = 1;
}

let cppNamespace = "::despina::gpu" in {
  def Gpu_Transport : Tile_Enum<"Transport", ["Tma", "Copy"]>;
  def Gpu_Issuer : Tile_Enum<"Issuer", ["Producer", "Consumer"]>;
  def Gpu_Reduction : Tile_Enum<"Reduction", ["Add", "Min", "Max", "And", "Or", "Xor"]>;
  def Gpu_DotInstruction : Tile_Enum<"DotInstruction", ["Tcgen05", "Wgmma", "Mma", "Fma"]>;
}

class Gpu_Attr<string name, string spelling> : AttrDef<Gpu_Dialect, name> {
  let mnemonic = spelling;
}

/// An attribute that holds one C++ value.
class Gpu_ValueAttr<string name, string spelling, string type> : Gpu_Attr<name, spelling> {
  let parameters = (ins AttrParameter<type, "", "const " # type # " &">:$value);
  let hasCustomAssemblyFormat = 1;
}

def Gpu_ChannelAttr : Gpu_Attr<"Channel", "channel"> {
  let summary = "how a load reaches shared memory ahead of its use";
  let description = [{
    `copy` is `cp.async`. The consumers are the warps that use the tile. `depth` counts the stages;
    it may be 0 until `choose-channels`.
  }];
  let parameters = (ins EnumParameter<Gpu_Transport>:$transport, EnumParameter<Gpu_Issuer>:$issuer,
                        "unsigned":$depth);
  let assemblyFormat = "`<` $transport `by` $issuer `,` `depth` $depth `>`";
}

def Gpu_InstructionAttr : Gpu_Attr<"Instruction", "instruction"> {
  let summary = "what computes a dot";
  let parameters = (ins EnumParameter<Gpu_DotInstruction>:$value);
  let assemblyFormat = "`<` $value `>`";
}

def Gpu_LayoutAttr : Gpu_ValueAttr<"Layout", "layout", "Layout"> {
  let summary = "which thread holds each element; see Layout.h";
  let genMnemonicAlias = 1;
}

def Gpu_AreaAttr : Gpu_Attr<"Area", "area"> {
  let summary = "the bytes of shared memory that an op owns";
  let parameters = (ins "uint32_t":$offset, "uint32_t":$bytes);
  let assemblyFormat = "`<` $bytes `at` $offset `>`";
}

def Gpu_TensorMapAttr : Gpu_ValueAttr<"TensorMap", "tensor_map", "TensorMapRecipe"> {
  let summary = "how the launcher encodes a tensor map; see LaunchRecipe.h";
}

def Gpu_GuardsAttr : Gpu_ValueAttr<"Guards", "guards", "LaunchGuards"> {
  let summary = "what the launcher computes and checks; see LaunchRecipe.h";
}

def Gpu_KernelAttr : Gpu_Attr<"Kernel", "kernel"> {
  let summary = "what a kernel is compiled for";
  let description = [{
    `arch` is the compute capability times ten. `warps` leaves out those of `gpu.partitions`.
    Each thread starts with `registers`; 0 leaves that to the assembler.
  }];
  let parameters = (ins "unsigned":$arch, "unsigned":$warps,
                        DefaultValuedParameter<"unsigned", "0">:$registers,
                        DefaultValuedParameter<"bool", "true">:$fuse_multiply_add,
                        DefaultValuedParameter<"bool", "true">:$flush_denormals);
  let assemblyFormat = "`<` struct(params) `>`";
}

def Gpu_MbarrierType : TypeDef<Gpu_Dialect, "Mbarrier"> {
  let mnemonic = "mbarrier";
  let summary = "an mbarrier, which only a buffer can hold";
}

def Gpu_BufferType : TypeDef<Gpu_Dialect, "Buffer"> {
  let mnemonic = "buffer";
  let summary = "shared memory that holds a tile, or a ring of tiles or mbarriers";
  let description = [{
    A ring has one or more `stages`, and a single tile none. `offsets` maps the number of each of a
    tile's elements to its place, counted in elements.

        !gpu.buffer<tensor<2x2xf32> offsets [2, 1]>
        !gpu.buffer<3 x tensor<2x2xf32> offsets [2, 1]>
        !gpu.buffer<3 x !gpu.mbarrier>

    A buffer that was written by hand may be a slice of another, padded, or spread over a cluster:
    see Placement.h.

        !gpu.buffer<tensor<2x2xf32> offsets [1, 5] skew 1 padding [4, 1] blocks [0]>
  }];
  let parameters = (ins "unsigned":$stages, "::mlir::Type":$content,
                        TypeParameter<"LinearMap", "", "const LinearMap &">:$offsets,
                        TypeParameter<"Placement", "", "const Placement &">:$placement);
  let builders = [
    TypeBuilderWithInferredContext<(ins "::mlir::RankedTensorType":$tile,
                                        "const LinearMap &":$offsets), [{
      return $_get(tile.getContext(), 0, tile, offsets, Placement());
    }]>,
    TypeBuilder<(ins "unsigned":$stages, "::mlir::Type":$content, "const LinearMap &":$offsets), [{
      return $_get($_ctxt, stages, content, offsets, Placement());
    }]>
  ];
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
  let genMnemonicAlias = 1;
  let extraClassDeclaration = [{
    bool holdsMbarriers() const { return ::mlir::isa<MbarrierType>(getContent()); }
    ::mlir::RankedTensorType getTile() const {
      return ::mlir::cast<::mlir::RankedTensorType>(getContent());
    }
    BufferType withStages(unsigned stages) const {
      return get(getContext(), stages, getContent(), getOffsets(), getPlacement());
    }
    /// Of one stage, from its start to the end of its last element.
    uint32_t getBytes() const;
    /// The most bytes that its skew and its padding leave together, and aligned.
    unsigned getWidestVector() const;
  }];
}

class Gpu_BufferWhere<string condition, string summary>
    : Type<And<[Gpu_BufferType.predicate,
                CPred<"[](::despina::gpu::BufferType it) { return " # condition #
                      "; }(::llvm::cast<::despina::gpu::BufferType>($_self))">]>,
           summary, "::despina::gpu::BufferType">;

def Gpu_SharedTile : Gpu_BufferWhere<"!it.getStages()", "one tile in shared memory">;
def Gpu_Ring : Gpu_BufferWhere<"it.getStages() > 0", "a ring">;
def Gpu_TileRing : Gpu_BufferWhere<"it.getStages() && !it.holdsMbarriers()", "a ring of tiles">;
def Gpu_Mbarriers : Gpu_BufferWhere<"it.holdsMbarriers()", "a ring of mbarriers">;

/// Global memory is MLIR's default resource.
def Gpu_SharedMemory : Resource<"::despina::gpu::SharedMemory">;
/// Barriers, and the queues of asynchronous work.
def Gpu_Progress : Resource<"::despina::gpu::Progress">;

defvar Gpu_Reads = [MemRead<Gpu_SharedMemory>];
defvar Gpu_Writes = [MemWrite<Gpu_SharedMemory>];
defvar Gpu_Orders = [MemRead<Gpu_Progress>, MemWrite<Gpu_Progress>];

class Gpu_Op<string mnemonic, list<Trait> traits> : Op<Gpu_Dialect, mnemonic, traits> {
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
}

/// An op with only scalar operands, and no result.
class Gpu_OrderingOp<string mnemonic> : Gpu_Op<mnemonic, [MemoryEffects<Gpu_Orders>]> {
  let assemblyFormat = "attr-dict";
}

#endif
