"""Small neural networks, and the optimisers AP-WGNN and EGL that train them."""
