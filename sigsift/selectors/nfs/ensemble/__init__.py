"""The default NFS: several small networks, trained as one batched model and pruned together."""
