// RUN: not despina-opt %s --verify-tile 2>&1 | FileCheck %s

// At the tile level a kernel holds no decision of a later one.

// CHECK: tile.dot belongs to the staged level
func.func @chosen(%a: tensor<16x16xf16>, %acc: tensor<16x16xf32>) {
  %c = tile.dot %a, %a, %acc {gpu.instruction = #gpu.instruction<mma>}
      : tensor<16x16xf16>, tensor<16x16xf16> -> tensor<16x16xf32>
  return
}

// -----

// CHECK: tile.iota belongs to the explicit level
#one = #gpu.layout<registers [] lanes [1, 2, 4, 8, 16] warps []>
func.func @laid_out() {
  %x = tile.iota : tensor<32xi32, #one>
  return
}
