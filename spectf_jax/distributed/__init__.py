"""Parquet datasets and Dask frames, processed in partitions of complete series."""
