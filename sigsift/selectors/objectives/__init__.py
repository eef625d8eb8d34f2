"""What signals are selected for: a labelled target, a health index, or coverage of the rest."""
