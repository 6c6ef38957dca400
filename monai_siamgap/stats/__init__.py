"""Agreement, intervals and prevalence."""
