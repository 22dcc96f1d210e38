"""The refine stage: from stage 2 to less loss per money spent."""
