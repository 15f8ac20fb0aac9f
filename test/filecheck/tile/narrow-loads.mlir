// RUN: despina-opt %s --narrow-loads --simplify | FileCheck %s

// Only one slice is used, so only that is loaded. A volatile load must read all that it names.
// CHECK-LABEL: @one_slice(
// CHECK:         tile.load %{{[^ ]+}} : tensor<16xf32>
// CHECK:         tile.load {{.*}}isVolatile{{.*}} : tensor<64xf32>
!P = tensor<64x!tile.ptr<f32>>
func.func @one_slice(%in: !tile.ptr<f32>, %out: tensor<16x!tile.ptr<f32>>) {
  %i = tile.iota : tensor<64xi32>
  %base = tile.splat %in : !P
  %p = tile.offset %base, %i : !P, tensor<64xi32>
  %x = tile.load %p : tensor<64xf32>
  %y = tile.load %p {isVolatile} : tensor<64xf32>
  %ofX = tile.slice %x from [16] by [1] : tensor<64xf32> -> tensor<16xf32>
  %ofY = tile.slice %y from [16] by [1] : tensor<64xf32> -> tensor<16xf32>
  %sum = arith.addf %ofX, %ofY : tensor<16xf32>
  tile.store %out, %sum : tensor<16xf32>
  return
}
