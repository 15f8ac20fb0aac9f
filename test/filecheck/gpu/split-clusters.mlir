// RUN: despina-opt %s --num-warps=1 --split-clusters | FileCheck %s

// The layout's last warp bit is the block. Each block counts from its own half.
// CHECK-LABEL: @halves(
// CHECK-DAG:     gpu.block_rank
// CHECK-DAG:     tile.iota {{.*}}tensor<32xi32
// CHECK-NOT:     tensor<64x
!I = tensor<64xi32, #gpu.layout<registers [] lanes [1, 2, 4, 8, 16] warps [32]>>
!Tile = !gpu.buffer<tensor<64xi32> offsets [1, 2, 4, 8, 16, 0] blocks [32]>
!Ring = !gpu.buffer<1 x tensor<64xi32> offsets [1, 2, 4, 8, 16, 0] blocks [32]>
func.func @halves(%zero: i32) attributes {gpu.by_hand, gpu.cluster_blocks = 2 : i32} {
  %ring = gpu.alloc : !Ring
  %tile = gpu.subview %ring, %zero : (!Ring, i32) -> !Tile
  %numbers = tile.iota : !I
  gpu.shared_store %numbers, %tile : (!I, !Tile) -> ()
  return
}
