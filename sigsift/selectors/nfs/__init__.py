"""The Neural Feature Selector (NFS), which ranks signals by pruning them from small networks.

`fine_tuning` is the entry point. Importing this package, `config` or `training_budget` does not
import torch.
"""
