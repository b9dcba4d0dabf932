"""PyTorch's streams, allocator and settings. With no GPU, a mock driver logs what is asked."""
