"""What is fitted to held-out records: the variant of Bayes, the layer, calibration and thresholds."""
