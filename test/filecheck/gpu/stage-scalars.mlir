// RUN: despina-opt %s --stage-scalars | FileCheck %s

// The scale becomes a tile, which can have a channel. The row's number is needed to start the
// copies, so it stays in a register.
// CHECK:         tile.load %{{.+}} : i32
// CHECK:         %[[SCALE:.+]] = tile.load %{{.+}} : tensor<1xf32>
// CHECK-NEXT:    tile.item %[[SCALE]]
!P = tensor<128x!tile.ptr<f32>>
func.func @rows(%x: !tile.ptr<f32>, %numbers: !tile.ptr<i32>, %scales: !tile.ptr<f32>, %n: i32) {
  scf.for %r = %n to %n step %n : i32 {
    %number = tile.load %numbers : i32
    %start = tile.offset %x, %number : !tile.ptr<f32>, i32
    %pointers = tile.splat %start : !P
    %row = tile.load %pointers : tensor<128xf32>
    %scale = tile.load %scales : f32
  } {tile.num_stages = 3 : i32}
  return
}
