"""What only mass cytometry needs: beads, barcodes and spillover between masses."""
