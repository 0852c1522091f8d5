"""The sections about the cohort, the model, batch correction and the clusters."""
