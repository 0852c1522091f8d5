"""What every layer uses: keys, errors, marker names, neighbours and sampling."""
