"""What a kernel can ask of its GPU, under the module name that Triton gives it."""

from despina.language.extra.cuda import globaltimer, num_threads, num_warps, smid

__all__ = ["globaltimer", "num_threads", "num_warps", "smid"]
