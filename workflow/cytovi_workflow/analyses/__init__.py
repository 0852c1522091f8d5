"""What is done with the populations and the model: tests, read-outs and exports."""
