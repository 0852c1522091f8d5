"""Other imputation methods, one a file. Each has `predict(donors, values, queries, seed)`."""
