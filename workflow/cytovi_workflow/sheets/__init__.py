"""Sample sheets and other tables, as people write them and as results."""
