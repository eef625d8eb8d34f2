"""Ranks signals from the sketch's contingency tables, within the configured constraints."""
