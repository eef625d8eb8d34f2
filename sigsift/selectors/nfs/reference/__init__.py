"""The paper's architecture: one NFS head followed by one of six downstream models.

It reads every step of a window and is self-contained once trained, so `export` also uses it.
"""
