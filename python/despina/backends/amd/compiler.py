"""What libraries import of AMD's compiler. Using any of it raises."""

from despina._base.unavailable import NO_AMD, unavailable

HIPBackend = unavailable("HIPBackend", NO_AMD)
HIPOptions = unavailable("HIPOptions", NO_AMD)
compile_amdgpu = unavailable("compile_amdgpu", NO_AMD)
get_min_dot_size = unavailable("get_min_dot_size", NO_AMD)
