#ifndef TILE_BASE
#define TILE_BASE

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Tile_Dialect : Dialect {
  let name = "tile";
  let cppNamespace = "::despina::tile";
  let description = [{
    What a kernel computes, for no particular machine. A kernel is one `func.func` made of these
    ops and those of `arith`, `math` and `scf` (`for`, `if` and `while`).

    A tile is a `tensor` with a static shape, of rank 1 or more. A scalar is a plain integer,
    float or `!tile.ptr`. Element-wise ops take all scalars, or all tiles of one shape.

    - An `scf.for` counts upward, by a positive step, over `i32` or `i64`. It may carry
      `tile.num_stages` (an integer), `tile.flatten` and `tile.warp_specialize`.
    - A parameter may carry `tile.name`, and `tile.divisibility`: a power of two that divides its
      value, or for a pointer its address.
    - 8-bit floats are only moved, converted by `tile.convert`, and multiplied by `tile.dot`.
    - Integer arithmetic wraps. Dividing by zero or shifting too far gives an unspecified value,
      never a fault. Float-to-integer conversions saturate.
  }];
  let useDefaultTypePrinterParser = 1;
  let hasConstantMaterializer = 1;
}

def Tile_PointerType : TypeDef<Tile_Dialect, "Pointer"> {
  let mnemonic = "ptr";
  let summary = "a 64-bit address in global memory";
  let description = [{ The pointee is never `i1`: a boolean in memory is an `i8`. }];
  let parameters = (ins "::mlir::Type":$pointee);
  let assemblyFormat = "`<` $pointee `>`";
}

def Tile_Tile : StaticShapeTensorOf<[AnyType]>;

class Tile_Op<string mnemonic, list<Trait> traits = []> : Op<Tile_Dialect, mnemonic, traits>;

/// An op that treats each position of its operands alike.
class Tile_ElementwiseOp<string mnemonic, list<Trait> traits = []>
    : Tile_Op<mnemonic, !listconcat(traits, [Elementwise])>;

class Tile_Enum<string name, list<string> cases>
    : I32EnumAttr<name, name, !foreach(i, !range(!size(cases)),
          I32EnumAttrCase<cases[i], i, !tolower(cases[i])>)> {
  let cppNamespace = "::despina::tile";
}

#endif
