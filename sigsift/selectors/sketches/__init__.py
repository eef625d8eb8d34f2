"""Summarises windows in bounded memory: features, bins, contingency tables and a reservoir."""
