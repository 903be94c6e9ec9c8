"""What a model does with its layers: training, steps by hand and prediction."""
