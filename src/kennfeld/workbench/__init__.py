"""The local web page: a thin front on `study`."""
