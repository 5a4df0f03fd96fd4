"""The filter while it is trained: its network, distillation, pruning and quantization-aware training."""
