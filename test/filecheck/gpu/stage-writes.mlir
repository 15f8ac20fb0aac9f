// RUN: despina-opt %s --stage-writes | FileCheck %s

// An iteration's store has landed before the next one's starts, and the ring outlives the last.
// CHECK-LABEL: @in_a_loop(
// CHECK:         gpu.alloc
// CHECK-NEXT:    scf.for
// CHECK-NEXT:      gpu.warp_store_wait %{{.+}} {written}
// CHECK-NEXT:      tile.barrier
// CHECK-NEXT:      gpu.warp_store
// CHECK-NEXT:    {{^ *}}}
// CHECK-NEXT:    gpu.warp_store_wait
#rows = #gpu.layout<registers [1, 8, 16, 32, 512] lanes [2, 4, 64, 128, 256] warps [1024, 2048]>
!F = tensor<64x64xf32, #rows>
func.func @in_a_loop(%x: !F, %out: !tile.ptr<f32>, %n: i32)
    attributes {gpu.tensor_maps = [
    #gpu.tensor_map<element_bytes 4 swizzle 128 base 0 extents [0, 0] strides [0] box [32, 16]>]} {
  scf.for %i = %n to %n step %n : i32 {
    gpu.mapped_write %x, %out, %i, %i {map = 0 : i32} : (!F, !tile.ptr<f32>, i32, i32) -> ()
  }
  return
}

// -----

// Nothing orders one program's stores with another's.
// CHECK-LABEL: @persistent(
// CHECK:         scf.for
// CHECK-NEXT:      gpu.warp_store %
#rows = #gpu.layout<registers [1, 8, 16, 32, 512] lanes [2, 4, 64, 128, 256] warps [1024, 2048]>
!F = tensor<64x64xf32, #rows>
func.func @persistent(%x: !F, %out: !tile.ptr<f32>, %n: i32)
    attributes {gpu.tensor_maps = [
    #gpu.tensor_map<element_bytes 4 swizzle 128 base 0 extents [0, 0] strides [0] box [32, 16]>]} {
  scf.for %i = %n to %n step %n : i32 {
    gpu.mapped_write %x, %out, %i, %i {map = 0 : i32} : (!F, !tile.ptr<f32>, i32, i32) -> ()
  } {gpu.programs}
  return
}
