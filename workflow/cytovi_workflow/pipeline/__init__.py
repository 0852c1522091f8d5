"""The command, preflight, the steps, and how rules call them."""
