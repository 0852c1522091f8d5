"""RNA carried from CITE-seq cells to their neighbours in cytometry."""
