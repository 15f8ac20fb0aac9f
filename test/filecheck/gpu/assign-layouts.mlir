// RUN: despina-opt %s --annotate-accesses --assign-layouts | FileCheck %s

// Both accesses stay coalesced, and only the data between them is converted, once.
// CHECK-LABEL: @transpose(
// CHECK-NOT:     gpu.convert_layout
// CHECK:         tile.load {{.*}} : tensor<4096xf32, #[[ROWS:.+]]>
// CHECK:         gpu.convert_layout {{.*}}xf32
// CHECK-NOT:     gpu.convert_layout
// CHECK:         tile.store {{.*}} : tensor<4096xf32, #[[ROWS]]>
!P = tensor<4096x!tile.ptr<f32>>
func.func @transpose(%in: !tile.ptr<f32> {tile.divisibility = 16}, %out: !tile.ptr<f32> {tile.divisibility = 16}) {
  %i = tile.iota : tensor<4096xi32>
  %ins = tile.splat %in : !P
  %sources = tile.offset %ins, %i : !P, tensor<4096xi32>
  %x = tile.load %sources : tensor<4096xf32>
  %square = tile.reshape %x : tensor<4096xf32> -> tensor<64x64xf32>
  %turned = tile.permute %square [1, 0] : tensor<64x64xf32> -> tensor<64x64xf32>
  %y = tile.reshape %turned : tensor<64x64xf32> -> tensor<4096xf32>
  %outs = tile.splat %out : !P
  %targets = tile.offset %outs, %i : !P, tensor<4096xi32>
  tile.store %targets, %y : tensor<4096xf32>
  return
}
