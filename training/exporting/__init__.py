"""From the float network to the calibrated int8 model."""
