"""From a results folder to a study: readings, the cohort table, agreement and site calibration."""
