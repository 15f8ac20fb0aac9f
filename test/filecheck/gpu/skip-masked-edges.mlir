// RUN: despina-opt %s --skip-masked-edges | FileCheck %s

// The rows that are left are worked out before the loop. The columns and K have no bound.
// CHECK:         %[[ROWS:.+]] = arith.trunci
// CHECK-NEXT:    scf.for
// CHECK-NEXT:      %[[ALL:.+]] = arith.constant -1
// CHECK-NEXT:      gpu.wgmma {{.+}}, %[[ROWS]], %[[ALL]], %[[ALL]] :
!Sum = tensor<64x16xf32>
!Left = !gpu.buffer<tensor<64x16xf16> offsets [1, 2, 4, 8, 16, 32, 72, 128, 256, 512]>
!Right = !gpu.buffer<tensor<16x16xf16> offsets [1, 2, 4, 8, 16, 32, 72, 128]>
func.func @rows(%a: !Left, %b: !Right, %zero: !Sum, %out: tensor<64x16x!tile.ptr<f32>>, %m: i32) {
  gpu.partitions warps [4] {
    gpu.proxy_fence
  }
  %sum = scf.for %k = %m to %m step %m iter_args(%acc = %zero) -> !Sum : i32 {
    %next = gpu.wgmma %a, %b, %acc : (!Left, !Right, !Sum) -> !Sum
    scf.yield %next : !Sum
  }
  %index = tile.iota : tensor<64xi32>
  %end = tile.splat %m : tensor<64xi32>
  %inside = arith.cmpi slt, %index, %end : tensor<64xi32>
  %column = tile.reshape %inside : tensor<64xi1> -> tensor<64x1xi1>
  %mask = tile.broadcast %column : tensor<64x1xi1> -> tensor<64x16xi1>
  tile.store %out, %sum mask %mask : !Sum
  return
}
