"""What libraries ask of NVIDIA's back end."""
