"""Graphs, splits, models, training and ranking. Needs only torch, numpy and safetensors."""
