"""`explain`: what the compiler did with each line of a kernel, as text or as a page."""
