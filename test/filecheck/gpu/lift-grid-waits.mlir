// RUN: despina-opt %s --lift-grid-waits | FileCheck %s

// A wait in a loop would keep its loads from running ahead. One is put back before them all.
// CHECK-LABEL: @in_a_loop(
// CHECK-NOT:     griddepcontrol
func.func @in_a_loop(%x: !tile.ptr<i32>, %n: i32) {
  scf.for %i = %n to %n step %n : i32 {
    %v = tile.load %x : i32
    %0 = tile.inline_asm "griddepcontrol.wait; // dummy $0"() {constraints = "=r", pack = 1 : i32} : () -> i32
    tile.store %x, %v : i32
  }
  return
}

// -----

// Here the author means the first load to overlap the kernel before, and nothing is lost by it.
// CHECK-LABEL: @after_a_load(
// CHECK:         tile.load
// CHECK-NEXT:    griddepcontrol.wait
func.func @after_a_load(%x: !tile.ptr<i32>) {
  %v = tile.load %x : i32
  %0 = tile.inline_asm "griddepcontrol.wait; // dummy $0"() {constraints = "=r", pack = 1 : i32} : () -> i32
  tile.store %x, %v : i32
  return
}
