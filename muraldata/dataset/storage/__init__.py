"""A dataset on disk: the manifest, the HDF5 shards, and what reads and checks them."""
