"""Encodes the labels of a target as classes or numbers."""
