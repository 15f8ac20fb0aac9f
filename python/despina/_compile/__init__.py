"""From a function and the types of its arguments to a CompiledKernel."""
