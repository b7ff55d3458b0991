"""More than one machine, on Dask."""
