"""The pages that explain a convolution and an attention head."""
